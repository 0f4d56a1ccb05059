#include "engine/runtime/guest.h"

#include "engine/runtime/lock.h"
#include "engine/runtime/primitives.h"
#include "engine/runtime/sys.h"

#include <sys/uio.h>

/* The kernel finds that out without a signal, which a tracer would see. */
static bool is_unreadable(void *to, uint64_t address, size_t size) {
    struct iovec local = {to, size}, remote = {(void *)address, size};
    long copied = sys(SYS_process_vm_readv, sys(SYS_gettid), &local, 1, &remote, 1, 0);
    return copied == -EFAULT || (copied >= 0 && (size_t)copied < size);
}

bool guest_read(void *to, uint64_t address, size_t size) {
    return !(runtime.is_traced && is_unreadable(to, address, size)) &&
           copy_until_fault(to, (const void *)address, size) == 0;
}

bool guest_read_code(void *to, uint64_t address, size_t size) {
    return copy_until_fault(to, (const void *)address, size) == 0 ||
           copy_past_protection_keys(to, (const void *)address, size) == 0;
}

bool guest_write_locked(uint64_t address, const void *from, size_t size) {
    if (copy_until_fault((void *)address, from, size) == 0) {
        return true;
    }
    runtime.guest->unguard((struct range){address, address + size});
    return copy_until_fault((void *)address, from, size) == 0;
}

bool guest_write(uint64_t address, const void *from, size_t size) {
    if (copy_until_fault((void *)address, from, size) == 0) {
        return true;
    }
    engine_lock();
    bool done = guest_write_locked(address, from, size);
    engine_unlock();
    return done;
}

size_t guest_read_string(char *to, uint64_t address, size_t capacity) {
    enum { STEP = 128 }; /* divides a page, so no read strays into the next */
    for (size_t size = 0; size < capacity;) {
        size_t step = STEP - (address + size) % STEP;
        size_t end = size + step < capacity ? size + step : capacity;
        if (!guest_read(to + size, address + size, end - size)) {
            return 0;
        }
        while (size < end) {
            if (to[size++] == '\0') {
                return size;
            }
        }
    }
    return 0;
}

bool guest_read_text(struct text *text, uint64_t address) {
    size_t size = guest_read_string(text->bytes, address, sizeof text->bytes);
    text->length = size != 0 ? size - 1 : 0;
    text->bytes[text->length] = '\0';
    return size != 0;
}
