//! Asks for memory ahead of its use.
//!
//! With many subscriptions, matching mostly waits for cache misses. Asking for a whole list of
//! places before using the first lets those waits overlap.

/// Starts loading the cache lines of `thing`. It has no other effect.
#[inline(always)]
pub(crate) fn prefetch<T: ?Sized>(thing: &T) {
    let (start, size) = (std::ptr::from_ref(thing).cast::<i8>(), size_of_val(thing));
    let mut offset = 0;
    while offset + 1 < size {
        line(start.wrapping_add(offset));
        offset += 64;
    }
    if size > align_of_val(thing) {
        line(start.wrapping_add(size - 1));
    }
}

/// Starts loading the place that a push onto `list` will write, if there is room for one.
#[inline(always)]
pub(crate) fn prefetch_after<T>(list: &[T]) {
    let end = list.as_ptr_range().end.cast::<i8>();
    line(end);
    line(end.wrapping_add(size_of::<T>() - 1));
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
#[allow(unsafe_code)]
fn line(address: *const i8) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 has SSE, and a prefetch reads nothing and cannot fault.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address) }
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn line(_: *const i8) {}
