//! Leaks a hundred vectors of 1,000 bytes, and drops a hundred of 500.

/// As `std::hint::black_box`, which Debian 12's compiler lacks.
#[inline(always)]
fn black_box(bytes: Vec<u8>) -> Vec<u8> {
    unsafe { std::arch::asm!("/* {0} */", in(reg) bytes.as_ptr()) };
    bytes
}

#[inline(never)]
#[no_mangle]
fn rust_leak() {
    std::mem::forget(black_box(Vec::<u8>::with_capacity(1000)));
}

#[inline(never)]
#[no_mangle]
fn rust_churn() {
    drop(black_box(vec![0u8; 500]));
}

fn main() {
    for _ in 0..100 {
        rust_leak();
        rust_churn();
    }
}
