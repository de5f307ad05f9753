/* What the library asks of CUDA keeps within the device's, the driver's and the caller's limits. */
#ifndef RUNTIME_RULES_H
#define RUNTIME_RULES_H
void check_cuda_rules(void);
#endif
