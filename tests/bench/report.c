#include "report.h"
#include "timing.h"
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SHAPE_WIDTH = 46, SUMMARY_WIDTH = 30, SMALL_WEIGHT_BYTES = 64000000 };

static const char *const outcome_names[] = {"ok", "dropped", "avoided", "WRONG", "FAILED"};
static const char *const choice_names[CHOICE_COUNT] = {"automatic", "tuned", "unconstrained", "forced"};

/* What the other contenders took. Here and below, NaN is a time or ratio that was not measured. */
typedef struct bench_rivals {
    double automatic, tuned, unconstrained, peers[MAX_PEERS], best_peer, limit;
} bench_rivals;

static double seconds_of(const bench_contender *contender) {
    return contender && contender->outcome <= OUTCOME_DROPPED ? contender->seconds : NAN;
}

static bench_rivals rivals_in(const bench_machine *machine, const bench_field *field) {
    bench_rivals rivals = {
        .automatic = seconds_of(field->contenders), .tuned = NAN, .unconstrained = NAN, .best_peer = NAN, .limit = NAN};
    for (int peer = 0; peer < MAX_PEERS; peer++) rivals.peers[peer] = NAN;
    for (int i = 1; i < field->first_forced; i++) {
        const bench_contender *const rival = &field->contenders[i];
        const double seconds = seconds_of(rival);
        if (rival->peer == NO_PEER) {
            *(rival->choice == CHOICE_TUNED ? &rivals.tuned : &rivals.unconstrained) = seconds;
            continue;
        }
        rivals.peers[rival->peer] = seconds;
        if (is_limit(machine, rival->peer))
            rivals.limit = seconds;
        else
            rivals.best_peer = fmin(rivals.best_peer, seconds);
    }
    return rivals;
}

#define FACT_NAME(fact) "," #fact
#define WRITE_FACT(fact) fprintf(csv, ",%d", card->fact);

static void write_card_heading(FILE *csv) {
    fputs(",gpu" BENCH_CARD_FACTS(FACT_NAME), csv);
    for (int cubes = LEAST_CLUSTER; cubes <= LARGEST_CLUSTER; cubes++) fprintf(csv, ",clusters_of_%d", cubes);
}

static void write_card(FILE *csv, const bench_card *card) {
    fprintf(csv, ",\"%s\"", card->name);
    BENCH_CARD_FACTS(WRITE_FACT)
    for (int cubes = LEAST_CLUSTER; cubes <= LARGEST_CLUSTER; cubes++) fprintf(csv, ",%d", card->clusters[cubes]);
}

static void write_csv_heading(const bench_report *report) {
    fputs("group,batch,m,n,k,type,out_type,layout,traits,choice,kernel,block_m,block_n,block_k,stages,teams,swapped,"
          "cluster_m,cluster_n,cluster_splits,workspace_splits,band,repack_lhs,repack_rhs,workspace_bytes,threads,"
          "outcome,us,estimate_us,megahertz,automatic_us,peer_us",
          report->csv);
    for (int peer = 0; peer < report->machine.peers; peer++)
        fprintf(report->csv, ",%s_us", report->machine.peer_names[peer]);
    if (*report->machine.card.name) write_card_heading(report->csv);
    fputc('\n', report->csv);
}

static void write_csv_time(FILE *csv, double seconds) {
    fputc(',', csv);
    if (!isnan(seconds)) fprintf(csv, "%.3f", 1e6 * seconds);
}

static void write_csv_row(const bench_report *report, const bench_shape *shape, const bench_contender *contender,
                          const bench_rivals *rivals) {
    FILE *const csv = report->csv;
    const bench_shape_words words = shape_words(shape);
    const cubemm_plan *const plan = &contender->plan;
    const cubemm_blueprint *const blueprint = &plan->kernel->blueprint;
    const cubemm_schedule *const schedule = &plan->schedule;
    const cubemm_size block = block_of(plan->kernel);
    fprintf(csv, "%s,%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64 ",%s,%s,%s,%s,", shape->group, shape->batch,
            shape->m, shape->n, shape->k, words.type, cubemm_type_name(output_type(shape)), words.layout, words.traits);
    fprintf(csv, "%s,\"%s\",%d,%d,%d,%d,%d,%d,", choice_names[contender->choice], plan->kernel->name, block.m, block.n,
            block.k, blueprint->stages, blueprint->teams, blueprint->swapped);
    fprintf(csv, "%d,%d,%d,%d,%d,%d,%d,%zu,%d,%s", schedule->cluster_m, schedule->cluster_n, schedule->cluster_splits,
            schedule->workspace_splits, schedule->band, schedule->repack_lhs, schedule->repack_rhs,
            plan->workspace_size, plan->threads, outcome_names[contender->outcome]);
    write_csv_time(csv, seconds_of(contender));
    write_csv_time(csv, plan->estimate > 0 ? 1e-6 * plan->estimate : NAN);
    fputc(',', csv);
    if (!isnan(contender->megahertz)) fprintf(csv, "%.0f", contender->megahertz);
    write_csv_time(csv, rivals->automatic);
    write_csv_time(csv, rivals->best_peer);
    for (int peer = 0; peer < report->machine.peers; peer++) write_csv_time(csv, rivals->peers[peer]);
    if (*report->machine.card.name) write_card(csv, &report->machine.card);
    fputc('\n', csv);
}

static void print_number(FILE *table, int width, int decimals, double number) {
    if (isnan(number))
        fprintf(table, " %*s", width, "-");
    else
        fprintf(table, " %*.*f", width, decimals, number);
}

static void print_heading(const bench_report *report) {
    const bench_machine *const machine = &report->machine;
    fprintf(report->table, "%s\nUnder a peer's name is its time over ours.\n\n%-*s %10s %8s %7s", machine->description,
            SHAPE_WIDTH, "shape", "us", machine->rate_name, "GB/s");
    for (int peer = 0; peer < machine->peers; peer++) fprintf(report->table, " %8s", machine->peer_names[peer]);
    fprintf(report->table, "%s  plan\n", machine->peers > 1 ? "     best" : "");
}

static void print_row(const bench_report *report, const bench_shape *shape, const bench_contender *contender,
                      const bench_rivals *rivals) {
    FILE *const table = report->table;
    const bench_shape_words words = shape_words(shape);
    const double seconds = seconds_of(contender), working = shape->traits & TRAIT_HOST_TIME ? NAN : seconds;
    char label[LINE_SIZE];
    snprintf(label, sizeof label, "  %s, in %.3f of that time", choice_names[contender->choice],
             seconds / rivals->automatic);
    fprintf(table, "%-*s", SHAPE_WIDTH, contender->choice == CHOICE_AUTOMATIC ? words.whole : label);
    print_number(table, 10, 2, 1e6 * seconds);
    print_number(table, 8, 1, shape_operations(shape) / working / report->machine.rate_unit);
    print_number(table, 7, 1, shape_bytes(shape) / working / 1e9);
    for (int peer = 0; peer < report->machine.peers; peer++) print_number(table, 8, 3, rivals->peers[peer] / seconds);
    if (report->machine.peers > 1) print_number(table, 8, 3, rivals->best_peer / seconds);
    fprintf(table, "  %s", contender->name);
    if (contender->outcome != OUTCOME_RIGHT) fprintf(table, " (%s)", outcome_names[contender->outcome]);
    fputc('\n', table);
}

static bench_summary *summary_named(bench_report *report, const char *name) {
    for (int i = 0; i < report->summary_count; i++)
        if (!strcmp(report->summaries[i].name, name)) return &report->summaries[i];
    if (report->summary_count == MAX_SUMMARIES) die("there are too many groups and types");
    bench_summary *const summary = &report->summaries[report->summary_count++];
    append(summary->name, sizeof summary->name, "%s", name);
    return summary;
}

static void add_ratios(bench_summary *summary, const double ratios[RATIO_COUNT]) {
    summary->shapes++;
    for (int i = 0; i < RATIO_COUNT; i++) {
        bench_tally *const tally = &summary->tallies[i];
        if (isnan(ratios[i])) continue;
        tally->least = tally->count++ ? fmin(tally->least, ratios[i]) : ratios[i];
        tally->log_sum += log(ratios[i]);
    }
}

/* Parts of a group that are held to different standards. */
static const char *subgroup_of(const bench_shape *shape) {
    const int64_t weight_bytes = (int64_t)cubemm_storage_size(shape->rhs_type, shape->n * shape->k);
    if (shape->traits & TRAIT_ONE_CALL) return " one-call";
    if (shape->traits & TRAIT_NO_WORKSPACE) return " no-workspace";
    if (strcmp(shape->group, "decode")) return "";
    return weight_bytes < SMALL_WEIGHT_BYTES ? " under 64 MB" : " over 64 MB";
}

static void summarise(bench_report *report, const bench_shape *shape, const bench_rivals *rivals, double best_forced) {
    const double ratios[RATIO_COUNT] = {[RATIO_FIRST_PEER] = rivals->peers[0] / rivals->automatic,
                                        [RATIO_BEST_PEER] = rivals->best_peer / rivals->automatic,
                                        [RATIO_LIMIT] = rivals->limit / rivals->automatic,
                                        [RATIO_TUNED] = rivals->tuned / rivals->automatic,
                                        [RATIO_UNCONSTRAINED] = rivals->unconstrained / rivals->automatic,
                                        [RATIO_BEST_FORCED] = best_forced / rivals->automatic,
                                        [RATIO_REACHABLE] = rivals->best_peer / best_forced};
    const bench_shape_words words = shape_words(shape);
    char name[WORD_SIZE];
    snprintf(name, sizeof name, "%s %s%s", shape->group, words.type, subgroup_of(shape));
    add_ratios(summary_named(report, name), ratios);
    snprintf(name, sizeof name, "all %s", words.type);
    if (!(shape->traits & (TRAIT_HOST_TIME | TRAIT_INVARIANT))) add_ratios(summary_named(report, name), ratios);
}

static void print_summary(const bench_report *report, const bench_summary *summary, const char *const *columns) {
    fprintf(report->table, "%-*s %6d", SUMMARY_WIDTH, summary->name, summary->shapes);
    for (int i = 0; i < RATIO_COUNT; i++) {
        const bench_tally *const tally = &summary->tallies[i];
        if (!columns[i]) continue;
        print_number(report->table, 13, 3, tally->count ? exp(tally->log_sum / tally->count) : NAN);
        print_number(report->table, 6, 3, tally->count ? tally->least : NAN);
    }
    fputc('\n', report->table);
}

static bool was_measured(const bench_report *report, bench_ratio ratio) {
    for (int i = 0; i < report->summary_count; i++)
        if (report->summaries[i].tallies[ratio].count) return true;
    return false;
}

static void print_summaries(const bench_report *report) {
    const bench_machine *const machine = &report->machine;
    const bool forcing = report->mode != MODE_AUTOMATIC;
    const char *const columns[RATIO_COUNT] = {[RATIO_FIRST_PEER] = machine->peers ? machine->peer_names[0] : NULL,
                                              [RATIO_BEST_PEER] = machine->peers > 1 ? "best peer" : NULL,
                                              [RATIO_LIMIT] = machine->has_limit && machine->peers > 1 ? "limit" : NULL,
                                              [RATIO_TUNED] = was_measured(report, RATIO_TUNED) ? "tuned" : NULL,
                                              [RATIO_UNCONSTRAINED] =
                                                  was_measured(report, RATIO_UNCONSTRAINED) ? "unconstrained" : NULL,
                                              [RATIO_BEST_FORCED] = forcing ? "best kernel" : NULL,
                                              [RATIO_REACHABLE] = forcing && machine->peers ? "it, to peer" : NULL};
    fprintf(report->table, "\n%-*s %6s", SUMMARY_WIDTH, "Geometric means", "shapes");
    for (int i = 0; i < RATIO_COUNT; i++)
        if (columns[i]) fprintf(report->table, " %13s %6s", columns[i], "least");
    fputc('\n', report->table);
    for (int totals = 0; totals <= 1; totals++)
        for (int i = 0; i < report->summary_count; i++)
            if ((strncmp(report->summaries[i].name, "all ", 4) == 0) == totals)
                print_summary(report, &report->summaries[i], columns);
}

/* Whole lines go out at once, so a process that is killed leaves every row that it finished and no part of one. */
bench_report *open_report(const bench_settings *settings) {
    bench_report *const report = allocate_shared(sizeof *report);
    report->mode = settings->mode;
    setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
    if (settings->csv && !strcmp(settings->csv, "-")) {
        report->csv = stdout;
        return report;
    }
    report->table = stdout;
    if (!settings->csv) return report;
    if (!(report->csv = fopen(settings->csv, "w"))) die("cannot write %s", settings->csv);
    setvbuf(report->csv, NULL, _IOLBF, BUFSIZ);
    return report;
}

void report_machine(bench_report *report, const bench_machine *machine) {
    if (*report->machine.description) return;
    report->machine = *machine;
    if (report->table)
        print_heading(report);
    else
        fprintf(stderr, "%s\n", machine->description);
    if (report->csv) write_csv_heading(report);
}

void report_field(bench_report *report, const bench_shape *shape, const bench_field *field) {
    const bench_rivals rivals = rivals_in(&report->machine, field);
    const bench_contender *const best_forced =
        fastest_of(field->contenders + field->first_forced, field->count - field->first_forced);
    for (int i = 0; i < field->count; i++) {
        const bench_contender *const contender = &field->contenders[i];
        if (contender->peer != NO_PEER) continue;
        const bool faulty = contender->outcome >= OUTCOME_WRONG;
        report->checked += contender->outcome != OUTCOME_AVOIDED;
        report->faults += faulty;
        if (report->csv) write_csv_row(report, shape, contender, &rivals);
        if (report->table &&
            (report->mode != MODE_SWEEP || i < field->first_forced || contender == best_forced || faulty))
            print_row(report, shape, contender, &rivals);
    }
    summarise(report, shape, &rivals, seconds_of(best_forced));
    if (report->csv && ferror(report->csv)) die("cannot write the CSV file");
}

void close_report(bench_report *report, int shapes, const bench_course *course) {
    if (report->table && *report->machine.description) print_summaries(report);
    if (report->table && (*report->machine.description || course->ending == ENDING_DEADLINE))
        fprintf(report->table, "%d of %d shapes; %d results checked, %d wrong or failed; %d faults or hangs\n",
                course->shapes_done, shapes, report->checked, report->faults, course->culprits);
    if (report->csv && fclose(report->csv)) die("cannot finish the CSV file");
}
