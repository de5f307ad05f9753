/* The public functions of a pool. */

CUBEMM_API cubemm_status cubemm_pool_create(cubemm_pool **pool, const cubemm_options *options) {
    options = cubemmi_begin_call(options);
    if (!pool) return CUBEMMI_REFUSE(options->error, "the place for the pool is NULL");
    *pool = NULL;
    if (options->threads < 0)
        return CUBEMMI_REFUSE(options->error, "options.threads is negative: %d", options->threads);
    const int threads = cubemmi_min(options->threads ? options->threads : cubemmi_usable_cpus(), CUBEMMI_MAX_THREADS);
    cubemm_pool *const made = (cubemm_pool *)cubemmi_allocate(sizeof *made, "a pool", options);
    if (!made) return CUBEMM_OUT_OF_MEMORY;
    made->allocator_context = options->allocator_context;
    cubemmi_open_pool(made, threads);
    if (threads > 1 && !made->started) {
        cubemm_pool_destroy(made);
        return CUBEMMI_FAIL(options->error, CUBEMM_UNAVAILABLE, "the system would not start a thread");
    }
    *pool = made;
    return CUBEMM_OK;
}

CUBEMM_API void cubemm_pool_destroy(cubemm_pool *pool) {
    if (!pool) return;
    cubemmi_close_pool(pool);
    cubemmi_release(pool, pool->allocator_context);
}
