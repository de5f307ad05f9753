/* The peers' products of 16-bit floats and of bytes: oneDNN's matmul primitive, and MKL's extensions of CBLAS. */
#ifndef BENCH_NARROW_PEERS_H
#define BENCH_NARROW_PEERS_H
#include "../backend.h"

/* Finds whichever of those a library has. */
void load_narrow_peer(int peer, void *handle);

/* Whether the peer can do this work. oneDNN makes its primitive here, where it is not timed. */
bool prepare_narrow_peer(int peer, const bench_work *work);

void run_narrow_peer(int peer, const bench_work *work, bench_pointers data);
#endif
