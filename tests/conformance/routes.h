/* Which row of lhs, in which batch or group, gives each row of out; and a grouped call's arrays, which say so. */
#ifndef CONFORMANCE_ROUTES_H
#define CONFORMANCE_ROUTES_H
#include "case.h"

typedef struct routes {
    grouping form;
    int64_t batches, m;
    operand counts, gather, scatter;
} routes;

typedef struct route {
    int64_t batch, source, row;
    bool taken; /* or else no group has the row, and it must keep its bits */
} route;

/* The rows that the first `groups` groups have between them. */
int64_t count_places(const grouping *form, int64_t groups);
/* The rows of lhs. */
int64_t count_sources(const grouping *form, int64_t m);
/* A grouped product's lhs, out and aux have no batch axis, and its rhs must have one. */
placement place_by_row(const grouping *form, placement place);
placement place_by_group(const grouping *form, placement place);

routes routes_lay_out(const grouping *form, const int64_t *batch, int64_t m);
void routes_allocate(routes *self, bool at_end);
/* Writes and uploads the arrays. */
void routes_fill(const routes *self);
/* Gives the groups other counts, with no more rows in all. They take effect at the next fill. */
void routes_regroup(routes *self);
void routes_release(routes *self);
cubemm_groups routes_argument(const routes *self);

/* Every row of every matrix of out has one route. */
int64_t count_routes(const routes *self);
route route_at(const routes *self, int64_t index);
#endif
