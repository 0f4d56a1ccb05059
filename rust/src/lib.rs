//! Named regions, and a thread's own exact counts, under `tally count`.
//!
//! ```
//! let sum: u64 = tally::measure("sum", || (0..100).sum());
//! let _region = tally::region("print");
//! println!("{sum}");
//! ```
//!
//! Regions nest, and belong to the thread that began them. Bare, a marker changes nothing.
#![no_std]

use core::marker::PhantomData;
use core::mem::{size_of, MaybeUninit};

// As in <tally/region.h>.
const BEGIN: u64 = 0x5441_0001;
const END: u64 = 0x5441_0002;
const READ: u64 = 0x5441_0003;
const NAME_SIZE: usize = 1024;

/// Valgrind's client request. Returns 0 when nothing answers.
///
/// # Safety
/// `pointer` must be valid for what the request reads or writes.
#[cfg(all(target_arch = "x86_64", target_os = "linux", not(miri)))]
#[inline(always)]
unsafe fn request(code: u64, pointer: *mut u8, number: u64) -> u64 {
    let words = [code, pointer as u64, number, 0, 0, 0];
    let mut result = 0;
    core::arch::asm!(
        "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", ".byte 0x48, 0x87, 0xdb",
        in("rax") words.as_ptr(), inout("rdx") result, options(nostack),
    );
    result
}

#[cfg(all(target_arch = "aarch64", target_os = "linux", not(miri)))]
#[inline(always)]
unsafe fn request(code: u64, pointer: *mut u8, number: u64) -> u64 {
    let words = [code, pointer as u64, number, 0, 0, 0];
    let mut result = 0;
    core::arch::asm!(
        "ror x12, x12, #3", "ror x12, x12, #13", "ror x12, x12, #51", "ror x12, x12, #61", "orr x10, x10, x10",
        in("x4") words.as_ptr(), inout("x3") result, options(nostack, preserves_flags),
    );
    result
}

#[cfg(not(all(any(target_arch = "x86_64", target_arch = "aarch64"), target_os = "linux", not(miri))))]
unsafe fn request(_code: u64, _pointer: *mut u8, _number: u64) -> u64 {
    0
}

/// Ends this thread's innermost region when it is dropped, so drop regions in the reverse of their order.
#[must_use = "the region ends as soon as this is dropped"]
pub struct Region(PhantomData<*mut ()>);

impl Drop for Region {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: this request touches no memory.
        unsafe { request(END, core::ptr::null_mut(), 0) };
    }
}

/// Begins a region. A name is cut at about 1,000 bytes, or at a NUL.
#[inline(always)]
pub fn region(name: &str) -> Region {
    let mut buffer = MaybeUninit::<[u8; NAME_SIZE]>::uninit();
    let (text, length) = (buffer.as_mut_ptr().cast::<u8>(), name.len().min(NAME_SIZE - 1));
    // SAFETY: the name and its NUL fit the buffer, and tally uses nothing after the NUL.
    unsafe {
        text.copy_from_nonoverlapping(name.as_ptr(), length);
        text.add(length).write(0);
        request(BEGIN, text, 0);
    }
    Region(PhantomData)
}

/// Hides a value from the optimiser, which then cannot move work on it across a marker.
#[inline(always)]
fn pin<T>(value: &mut T) {
    // SAFETY: there is no instruction.
    #[cfg(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(miri)))]
    unsafe {
        core::arch::asm!("/* {} */", in(reg) value as *mut T, options(nostack, preserves_flags));
    }
    let _ = value;
}

/// Runs `work` in a region, which also ends if it panics. Its result is computed inside, even if it is not used.
#[inline(always)]
pub fn measure<T>(name: &str, mut work: impl FnOnce() -> T) -> T {
    let _region = region(name);
    pin(&mut work);
    let mut result = work();
    pin(&mut result);
    result
}

/// What a thread has executed since it started.
#[repr(C)]
#[non_exhaustive]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub instructions: u64,
    pub loads: u64,
    pub stores: u64,
    pub prefetches: u64,
    pub branches: u64,
    pub conditional_branches: u64,
    pub calls: u64,
    pub returns: u64,
    pub indirect_branches: u64,
    pub syscalls: u64,
    pub rep_iterations: u64,
}

/// This thread's counts, or `None` when the program runs bare.
#[inline(always)]
pub fn read() -> Option<Counts> {
    let mut counts = Counts::default();
    let events = (size_of::<Counts>() / size_of::<u64>()) as u64;
    // SAFETY: tally writes at most `events` numbers.
    let written = unsafe { request(READ, (&mut counts as *mut Counts).cast(), events) };
    (written != 0).then_some(counts)
}
