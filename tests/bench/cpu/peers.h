/* Other CPU libraries. They are loaded at run time, so the benchmark builds without them. */
#ifndef BENCH_PEERS_H
#define BENCH_PEERS_H
#include "../backend.h"

enum { CBLAS_ROW_MAJOR = 101, CBLAS_PLAIN = 111, CBLAS_TRANSPOSED = 112 };

static inline int cblas_order(bool transposed) {
    return transposed ? CBLAS_TRANSPOSED : CBLAS_PLAIN;
}

/* Sets a pointer to a function, or to NULL. */
void find_function(void *handle, const char *name, void *function);

/* Adds those that are installed and wanted to the machine's peers and description. */
void load_peers(bench_machine *machine, const bench_settings *settings);

/* The ways in which the peer can do this work. */
int count_peer_variants(int peer, const bench_work *work);

void run_peer(const bench_run *run);

/* Returns once every peer's worker threads have stopped spinning. */
void let_workers_sleep(void);
#endif
