/* `--allocations`: visits the functions of allocators as they begin, and the places that they return to.
 *
 * Allocators call each other, as operator new calls malloc. Only the outermost call counts. */
#include "contract/allocations.h"
#include "engine/jit/block.h"
#include "engine/jit/hooks.h"
#include "engine/runtime/guest.h"
#include "engine/tools/allocations/heap.h"

extern struct tool allocations_tool;

/* A thread's call of an allocator, until it returns. */
struct request {
    uint64_t return_address; /* 0 if there is none */
    uint64_t stack_pointer;
    union counts_allocator allocator;
    uint64_t size, stored_at;
    uint64_t old_address;
    uint32_t old; /* taken out of the heap meanwhile, since another thread may get its address first */
};

/* By each address that an allocator has returned to: one more than the block whose call leads there, or 0. */
static struct map calls;

static uint64_t argument(const struct thread *thread, unsigned number) {
    return number != 0 ? thread->cpu.registers.r[arch.arguments[number - 1]] : 0;
}

static bool ends_with_call_to(uint32_t block, uint64_t return_address) {
    return block != NONE && !(block_get(block)->flags & BLOCK_RETIRED) &&
           block_row(block)->address + block_row(block)->size == return_address &&
           form_kind_is_call(block_get(block)->kind);
}

/* Has the return visited. A block that is there already is read anew. */
static void await_return(uint64_t address) {
    uint32_t *call = map_place(&calls, address);
    uint32_t block = *call != NONE ? *call - 1 : NONE;
    for (unsigned size = 1; size <= MAX_BLOCK_BYTES && !ends_with_call_to(block, address); size++) {
        block = block_find(address - size);
    }
    *call = ends_with_call_to(block, address) ? block + 1 : 0;
    uint32_t next = block_find(address);
    if (next != NONE && !(block_get(next)->flags & BLOCK_VISITED)) {
        block_retire(next);
    }
}

static void give_up(struct request *request) {
    if (request->return_address != 0) {
        heap_put_back(request->old, request->old_address);
    }
    request->return_address = 0;
}

/* A tail call has the stack pointer and the return address of the first. */
static bool is_inside(const struct request *request, const struct registers *registers) {
    uint64_t now = stack_pointer(registers);
    return request->return_address != 0 &&
           (now < request->stack_pointer ||
            (now == request->stack_pointer && arch_return_address(registers) == request->return_address));
}

static void begin(struct thread *thread, struct request *request, union counts_allocator allocator) {
    const struct registers *registers = &thread->cpu.registers;
    if (allocator.size == 0 && allocator.text == 0) {
        allocator.old != 0 ? heap_release(heap_take_out(argument(thread, allocator.old))) : give_up(request);
    } else if (!is_inside(request, registers)) {
        give_up(request);
        *request = (struct request){
            arch_return_address(registers),
            stack_pointer(registers),
            allocator,
            argument(thread, allocator.size) * (allocator.count != 0 ? argument(thread, allocator.count) : 1),
            argument(thread, allocator.stored_at),
            argument(thread, allocator.old),
        };
        request->old = heap_take_out(request->old_address);
        await_return(request->return_address);
    }
}

static uint64_t size_of_text(uint64_t address) {
    uint64_t size = 1;
    for (char byte = 0; guest_read(&byte, address++, 1) && byte != '\0';) {
        size++;
    }
    return size;
}

/* The new block, or 0. */
static uint64_t result_of(const struct thread *thread, const struct request *request) {
    uint64_t result = thread->cpu.registers.r[arch.result], address = 0;
    if (request->allocator.stored_at == 0) {
        return result;
    }
    return (uint32_t)result == 0 && guest_read(&address, request->stored_at, sizeof address) ? address : 0;
}

/* To resize a block to nothing frees it. */
static void finish(struct thread *thread, struct request *request, uint32_t next_block) {
    uint64_t address = result_of(thread, request);
    if (address == 0 && request->size != 0) {
        give_up(request);
        return;
    }
    heap_release(request->old);
    uint32_t call = map_get(&calls, request->return_address) - 1;
    uint64_t size = request->allocator.text != 0 ? size_of_text(address) : request->size;
    if (address != 0) {
        call != NONE ? heap_add(thread, call, block_row(call)->instructions - 1, address, size)
                     : heap_add(thread, next_block, 0, address, size);
    }
    request->return_address = 0;
}

static void visit(struct thread *thread, uint32_t block) {
    struct request *request = tool_state(&allocations_tool, thread);
    if (block_row(block)->address == request->return_address &&
        stack_pointer(&thread->cpu.registers) >= request->stack_pointer) {
        finish(thread, request, block);
    }
    const struct counts_hook *hook = hooks_find(block, HOOK_ALLOCATOR);
    if (hook != NULL) {
        begin(thread, request, (union counts_allocator){.value = hook->value});
    }
}

static unsigned mark_block(uint32_t block, unsigned traits) {
    (void)traits;
    bool is_return = map_get(&calls, block_row(block)->address) != NONE;
    return is_return || hooks_find(block, HOOK_ALLOCATOR) != NULL ? BLOCK_VISITED : 0;
}

static void notice(struct thread *thread, enum happening happening) {
    struct request *request = tool_state(&allocations_tool, thread);
    if (happening == THREAD_STARTED) {
        *request = (struct request){0};
    } else if (happening == THREAD_FORKED) {
        heap_forget();
        request->old = NONE;
    }
}

static bool start(void) {
    if (ledger.settings.allocations) {
        heap_start();
        hooks_want(&allocations_tool, 1 << HOOK_ALLOCATOR);
    }
    return ledger.settings.allocations;
}

struct tool allocations_tool = {"allocations",           start,          sizeof(struct request),    .notice = notice,
                                .new_block = mark_block, .visit = visit, .keeps_code_numbers = true};
