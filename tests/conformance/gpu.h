/* Scenarios that every GPU's adapter lists. */
#ifndef CONFORMANCE_GPU_H
#define CONFORMANCE_GPU_H
void check_caps(void);
void check_subnormals(void);
#endif
