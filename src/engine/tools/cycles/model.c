#include "engine/tools/cycles/model.h"

unsigned cycles_first_event;

uint32_t model_find_counter(const struct model *model, uint64_t key) {
    batch_lock(model->batch);
    uint32_t counter = instruction_counter(key >> 16, (uint8_t)(key >> 8), cycles_first_event + (uint8_t)key - 1);
    batch_unlock(model->batch);
    return counter;
}

void model_recent_blocks(const struct model *model, const struct part *last, unsigned count,
                         const struct priced_block **blocks) {
    uint32_t route = model->routes;
    const struct summary *summary = model->recent[route % RECENT_ROUTES];
    for (const struct part *after = last + 1; count > 0; blocks[--count] = (--after)->block) {
        if (after == summary->parts) {
            summary = model->recent[--route % RECENT_ROUTES];
            after = summary->parts + summary->length;
        }
    }
}
