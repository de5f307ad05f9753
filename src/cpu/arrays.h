/* The arrays that a call follows: pointers to matrices, and the counts and rows of groups. Here they are in reach, so
 * all of them are checked before the first write. */

enum { CUBEMMI_MARKED_ROWS = 1 << 17, CUBEMMI_MOST_MARKED_ROWS = 1 << 22 };

static cubemm_status cubemmi_check_rows(const int32_t *rows, int64_t places, int64_t limit, const char *name,
                                        cubemm_error *error) {
    for (int64_t place = 0; place < places; place++)
        if (rows[place] < 0 || rows[place] >= limit)
            return CUBEMMI_REFUSE(error, "groups.%s[%lld] is %lld, outside 0..%lld", name, (long long)place,
                                  (long long)rows[place], (long long)limit - 1);
    return CUBEMM_OK;
}

/* Marks as many rows in each pass as the stack has room for. An output that would take too many passes is trusted. */
CUBEMMI_OUTLINED cubemm_status cubemmi_check_scattered_once(const int32_t *rows, int64_t places, int64_t m,
                                                            cubemm_error *error) {
    uint8_t marks[CUBEMMI_MARKED_ROWS / 8];
    for (int64_t first = 0; first < m && m <= CUBEMMI_MOST_MARKED_ROWS; first += CUBEMMI_MARKED_ROWS) {
        memset(marks, 0, (size_t)cubemmi_ceil_div(cubemmi_min64(m - first, CUBEMMI_MARKED_ROWS), 8));
        for (int64_t place = 0; place < places; place++) {
            const uint64_t row = (uint64_t)(rows[place] - first);
            if (row >= CUBEMMI_MARKED_ROWS) continue;
            if (marks[row / 8] >> row % 8 & 1)
                return CUBEMMI_REFUSE(error, "groups.scatter[%lld] is %lld, which an earlier place is too",
                                      (long long)place, (long long)rows[place]);
            marks[row / 8] |= (uint8_t)(1U << row % 8);
        }
    }
    return CUBEMM_OK;
}

static cubemm_status cubemmi_check_groups(const cubemmi_problem *problem, const cubemm_groups *groups,
                                          cubemm_error *error) {
    int64_t places = 0;
    for (int64_t group = 0; group < problem->batches; group++) {
        if (groups->counts[group] < 0)
            return CUBEMMI_REFUSE(error, "groups.counts[%lld] is negative: %lld", (long long)group,
                                  (long long)groups->counts[group]);
        places += groups->counts[group];
    }
    if (places > problem->m)
        return CUBEMMI_REFUSE(error, "groups.counts add up to %lld, but out has only %lld rows", (long long)places,
                              (long long)problem->m);
    if (groups->gather && problem->k)
        CUBEMMI_TRY(cubemmi_check_rows(groups->gather, places, problem->source_rows, "gather", error));
    if (!groups->scatter) return CUBEMM_OK;
    CUBEMMI_TRY(cubemmi_check_rows(groups->scatter, places, problem->m, "scatter", error));
    return cubemmi_check_scattered_once(groups->scatter, places, problem->m, error);
}

/* An operand as one batch meets it: the matrix that its pointer leads to, or else all of it. */
typedef struct cubemmi_pointee {
    cubemmi_operand operand;
    const cubemmi_operand *whole;
    const char *data;
    cubemmi_region region;
} cubemmi_pointee;

static void cubemmi_open_pointee(cubemmi_pointee *pointee, const char *name, const cubemmi_operand *whole,
                                 const char *data, int64_t rows, int64_t cols) {
    const cubemmi_region region = {name, &pointee->operand, data, rows, cols};
    pointee->operand = *whole;
    pointee->operand.indirect = false;
    if (whole->indirect) memset(pointee->operand.batch_strides, 0, sizeof whole->batch_strides);
    pointee->whole = whole;
    pointee->data = data;
    pointee->region = region;
}

static inline cubemm_status cubemmi_follow_pointer(cubemmi_pointee *pointee, const cubemmi_problem *problem,
                                                   int64_t batch, cubemm_error *error) {
    const cubemmi_operand *const whole = pointee->whole;
    if (!whole->indirect) return CUBEMM_OK;
    const int64_t index =
        problem->batch_rank == 1 ? batch * whole->batch_strides[0] : cubemmi_batch_offset(problem, whole, batch);
    const char *const matrix = cubemmi_matrix_at(whole, pointee->data, index, 0), *const name = pointee->region.name;
    pointee->region.data = matrix;
    if (!matrix) return CUBEMMI_REFUSE(error, "pointer %lld of %s is NULL", (long long)index, name);
    if (cubemmi_alignment_of(matrix) >= whole->alignment) return CUBEMM_OK;
    return CUBEMMI_REFUSE(error, "pointer %lld of %s is aligned to %d bytes, but needs %d", (long long)index, name,
                          cubemmi_alignment_of(matrix), whole->alignment);
}

/* Each out is compared with its own inputs, since comparing all pairs would cost too much. The pointer of a group with
 * no rows is never followed, so it may be anything. */
static cubemm_status cubemmi_check_pointers(const cubemmi_problem *problem, const cubemmi_data *data,
                                            cubemm_error *error) {
    const bool transposed = problem->transposed;
    cubemmi_pointee out, inputs[2];
    cubemmi_open_pointee(&out, "out", &problem->out, data->out, problem->m, problem->n);
    cubemmi_open_pointee(&inputs[0], transposed ? "rhs" : "lhs", &problem->lhs, data->lhs, cubemmi_lhs_rows(problem),
                         problem->k);
    cubemmi_open_pointee(&inputs[1], transposed ? "lhs" : "rhs", &problem->rhs, data->rhs, problem->k, problem->n);
    for (int64_t batch = 0; batch < problem->batches; batch++) {
        if (problem->grouped && !data->groups.counts[batch]) continue;
        CUBEMMI_TRY(cubemmi_follow_pointer(&out, problem, batch, error));
        for (int i = 0; i < 2 && problem->k; i++) {
            CUBEMMI_TRY(cubemmi_follow_pointer(&inputs[i], problem, batch, error));
            const bool is_new = problem->out.indirect || inputs[i].whole->indirect;
            if (is_new && cubemmi_regions_overlap(problem, &out.region, &inputs[i].region))
                return CUBEMMI_REFUSE(error, "out overlaps %s in batch %lld", inputs[i].region.name, (long long)batch);
        }
    }
    return CUBEMM_OK;
}

static cubemm_status cubemmi_check_arrays(const cubemmi_problem *problem, const cubemmi_data *data,
                                          cubemm_error *error) {
    if (problem->batches == 0) return CUBEMM_OK;
    if (problem->grouped) CUBEMMI_TRY(cubemmi_check_groups(problem, &data->groups, error));
    return cubemmi_has_pointers(problem) ? cubemmi_check_pointers(problem, data, error) : CUBEMM_OK;
}
