#include "routes.h"
#include "element.h"

int64_t count_places(const grouping *form, int64_t groups) {
    int64_t places = 0;
    for (int64_t group = 0; group < groups; group++) places += form->rows[group % GROUP_CYCLE];
    return places;
}

int64_t count_sources(const grouping *form, int64_t m) {
    return form->gathers_from ? form->gathers_from : m;
}

placement place_by_row(const grouping *form, placement place) {
    if (form->present) place.broadcast |= BATCHES;
    return place;
}

placement place_by_group(const grouping *form, placement place) {
    if (form->present) place.broadcast &= ~(uint32_t)BATCHES;
    return place;
}

static operand lay_out_list(bool present, int64_t length) {
    const int64_t no_batch[CUBEMMI_MAX_BATCH_RANK] = {0};
    const operand none = {0};
    /* The shift keeps its data from being NULL, which would mean no list, while it is not allocated. */
    return present ? operand_lay_out(CUBEMM_I32, no_batch, 1, length, (placement){.shift = 1}, 0) : none;
}

routes routes_lay_out(const grouping *form, const int64_t *batch, int64_t m) {
    return (routes){*form,
                    batch_count(batch),
                    m,
                    lay_out_list(form->present, batch_count(batch)),
                    lay_out_list(form->gathers_from, m),
                    lay_out_list(form->scatters, m)};
}

void routes_allocate(routes *self, bool at_end) {
    operand *const lists[] = {&self->counts, &self->gather, &self->scatter};
    for (int i = 0; i < 3; i++)
        if (lists[i]->bytes) operand_allocate(lists[i], at_end);
}

static void set_entry(const operand *list, int64_t index, int64_t value) {
    if (list->image) store_integer(CUBEMM_I32, list->image + list->origin + index * 4, (uint64_t)value);
}

void routes_fill(const routes *self) {
    static const int64_t garbage[] = {INT32_MAX, -1, 0, INT32_MIN};
    const operand *const lists[] = {&self->counts, &self->gather, &self->scatter};
    if (!self->form.present) return;
    for (int i = 0; i < 3; i++)
        if (lists[i]->image) memset(lists[i]->image, POISON, lists[i]->bytes);
    for (int64_t group = 0; group < self->batches; group++)
        set_entry(&self->counts, group, self->form.rows[group % GROUP_CYCLE]);
    for (int64_t place = 0; place < self->m; place++) {
        const route way = route_at(self, place);
        set_entry(&self->gather, place, way.taken ? way.source : garbage[place % 4]);
        set_entry(&self->scatter, place, way.taken ? way.row : garbage[(place + 1) % 4]);
    }
    for (int i = 0; i < 3; i++) operand_upload(lists[i]);
}

void routes_regroup(routes *self) {
    int64_t *const rows = self->form.rows;
    const int64_t first = rows[0], last = (self->batches < GROUP_CYCLE ? self->batches : GROUP_CYCLE) - 1;
    for (int64_t i = 0; i < last; i++) rows[i] = rows[i + 1] - rows[i + 1] / 8;
    rows[last] = first;
}

void routes_release(routes *self) {
    operand_release(&self->counts);
    operand_release(&self->gather);
    operand_release(&self->scatter);
}

cubemm_groups routes_argument(const routes *self) {
    return (cubemm_groups){self->counts.tensor.data, self->gather.tensor.data, self->scatter.tensor.data};
}

int64_t count_routes(const routes *self) {
    return self->form.present ? self->m : self->batches * self->m;
}

route route_at(const routes *self, int64_t index) {
    const grouping *const form = &self->form;
    if (!form->present) return (route){index / self->m, index % self->m, index % self->m, true};
    route way = {0, index, form->scatters ? shuffled(index, self->m) : index, false};
    if (form->gathers_from) way.source = (int64_t)(mix(3, (uint64_t)index) % (uint64_t)form->gathers_from);
    for (int64_t group = 0, end = 0; group < self->batches && !way.taken; group++) {
        end += form->rows[group % GROUP_CYCLE];
        way.taken = index < end;
        way.batch = way.taken ? group : 0;
    }
    return way;
}
