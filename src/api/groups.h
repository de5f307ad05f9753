#pragma once

#include "api/linkage.h"

/* A grouped product, as in a mixture of experts: lhs [rows, k] by rhs [groups, k, n] into out [m, n].
 *
 * Group g has the next counts[g] places, of m at most in all. Place p multiplies row gather[p] of lhs by matrix g of
 * rhs, and gives row scatter[p] of out; an array that is NULL stands for p itself. Rows that no place gives are left
 * alone. Rows of the bias and of aux are those of out, and a batch axis of the bias runs over the groups.
 *
 * The arrays lie where the operands do. The CPU checks them; a GPU trusts them, and reads them when the work runs. */
typedef struct cubemm_groups {
    const int32_t *counts;           /* one for each group, and 0 is fine; NULL for an ordinary product */
    const int32_t *gather, *scatter; /* m entries each, of any value past the last place; scatter names a row once */
} cubemm_groups;
