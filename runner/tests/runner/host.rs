//! The loader in this process.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fs;

use roneo_runner::Role::{Input, Output, Param, State};
use roneo_runner::{Borrow, Executable, Frame, Image, Port, Role};
use roneo_types::DType;

use crate::support::{FIRST, SECOND, assert_error, compile, edited, reshaped};

thread_local! {
    /// How many allocations this thread has made, and the bytes that it has not freed.
    static HEAP: Cell<(usize, isize)> = const { Cell::new((0, 0)) };
}

struct Counting;

#[allow(unsafe_code)]
// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP.set((HEAP.get().0 + 1, HEAP.get().1 + layout.size() as isize));
        // SAFETY: the caller's promises are the ones that it asks for.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        HEAP.set((HEAP.get().0, HEAP.get().1 - layout.size() as isize));
        // SAFETY: as above.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn load(image: &Image) -> Executable {
    crate::support::map(image).unwrap()
}

fn get(frame: &Frame, role: Role, name: &str) -> i32 {
    frame.get_named(role, name).unwrap()[0]
}

/// The size of this process's anonymous mappings with these permissions.
fn mapped(permissions: &str) -> u64 {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let size = |line: &str| {
        let fields: Vec<&str> = line.split_whitespace().collect();
        let (start, end) = fields[0].split_once('-').unwrap();
        let address = |text| u64::from_str_radix(text, 16).unwrap();
        if fields.len() == 5 && fields[1] == permissions { address(end) - address(start) } else { 0 }
    };
    maps.lines().map(size).sum()
}

#[test]
fn stepping_allocates_nothing_and_code_is_not_writable() {
    let mut frame = load(&FIRST).frame().unwrap();
    let snapshot = frame.snapshot();
    let before = HEAP.get();
    frame.set_named(Input, "x", &[5]).unwrap();
    frame.step();
    assert_eq!((get(&frame, Output, "y"), get(&frame, State, "count")), (20, 101));
    frame.reset();
    frame.restore(&snapshot).unwrap();
    assert_eq!(HEAP.get(), before);
    assert!(mapped("r-xp") > 0);
    assert_eq!(mapped("rwxp"), 0);
}

#[test]
fn threads_share_code_and_keep_their_own_state() {
    let executable = &load(&FIRST);
    std::thread::scope(|scope| {
        for steps in [1000, 2000] {
            scope.spawn(move || {
                let mut frame = executable.frame().unwrap();
                (0..steps).for_each(|_| frame.step());
                assert_eq!(get(&frame, State, "count"), 100 + steps);
            });
        }
    });
}

#[test]
fn frames_are_aligned_as_the_image_asks() {
    let executable = load(&edited(&FIRST, |contents, _| contents.frame_align = 4096));
    let frames: Vec<Frame> = (0..8).map(|_| executable.frame().unwrap()).collect();
    assert!(frames.iter().all(|frame| frame.memory().as_ptr().addr() % 4096 == 0));
}

#[test]
fn foreign_images_are_refused() {
    assert_error(
        crate::support::map(&edited(&FIRST, |_, platform| platform.isa = "vax".into())),
        "this CPU is",
    );
    let needy = edited(&FIRST, |_, platform| platform.features.push("teleport".into()));
    assert_error(crate::support::map(&needy), "CPU feature teleport");
}

#[test]
fn wrong_values_are_refused() {
    let flagged = edited(&FIRST, |contents, _| contents.ports[0].dtype = DType::Bool);
    let mut frame = load(&flagged).frame().unwrap();
    assert_error(frame.set_named(Param, "gian", &[1]), r#"["gain", "bias"]"#);
    assert_error(frame.set_named(Param, "gain", &[1.0f32]), "holds int32, not float32");
    assert_error(frame.set_named(Param, "gain", &[1, 2]), "takes 4 bytes, not 8");
    assert_error(frame.write(0, &[2]), "neither 0 nor 1");
}

#[test]
fn reset_keeps_tuning_and_restore_brings_both_back() {
    let mut frame = load(&FIRST).frame().unwrap();
    let values = |frame: &Frame| (get(frame, Param, "gain"), get(frame, State, "count"));
    frame.set_named(Param, "gain", &[9]).unwrap();
    frame.step();
    let snapshot = frame.snapshot();
    frame.reset();
    assert_eq!(values(&frame), (9, 100));
    frame.reset_params();
    assert_eq!(values(&frame), (2, 100));
    frame.restore(&snapshot).unwrap();
    assert_eq!(values(&frame), (9, 101));
    assert_error(load(&SECOND).frame().unwrap().restore(&snapshot), "other parameters or state");
}

#[test]
fn a_swap_carries_state_and_tuned_parameters_by_name() {
    let mut frame = load(&FIRST).frame().unwrap();
    frame.set_named(Param, "gain", &[9]).unwrap();
    frame.set_named(Input, "x", &[5]).unwrap();
    frame.step();
    frame.swap(&load(&SECOND), &[]).unwrap();
    assert_eq!(get(&frame, Output, "y"), 55);
    frame.step();
    assert_eq!(get(&frame, Output, "y"), 9 * 5 - 20);
    assert_eq!((get(&frame, State, "count"), get(&frame, State, "extra")), (102, 7));

    let reshaped = load(&reshaped());
    assert_error(frame.swap(&reshaped, &[]), r#"state "count" was int32 and is now int32[1]"#);
    assert_error(frame.swap(&reshaped, &["cuont"]), "no state named");
    assert_eq!((frame.image(), get(&frame, State, "count")), (&*SECOND, 102));
    frame.swap(&reshaped, &["count", "gain"]).unwrap();
    assert_eq!((get(&frame, State, "count"), get(&frame, Param, "gain")), (500, 3));
}

#[test]
fn a_parameter_that_was_set_or_changed_in_memory_stays_tuned_whatever_the_defaults() {
    let mut frame = load(&FIRST).frame().unwrap();
    frame.set_named(Param, "bias", &[10]).unwrap();
    frame.memory_mut()[32] = 3;
    frame.swap(&load(&SECOND), &[]).unwrap();
    assert_eq!((get(&frame, Param, "bias"), get(&frame, Param, "gain")), (10, 3));
    // The tuned gain is now the default too.
    frame.swap(&load(&FIRST), &[]).unwrap();
    assert_eq!(get(&frame, Param, "gain"), 3);
}

#[test]
fn ten_thousand_swaps_lose_no_step_and_leak_nothing() {
    let images = [&*SECOND, &*FIRST];
    let mut frame = load(&FIRST).frame().unwrap();
    frame.set_named(Input, "x", &[1]).unwrap();
    let (code, heap) = (mapped("r-xp"), HEAP.get().1);
    for swap in 0..10_000 {
        frame.swap(&load(images[swap % 2]), &[]).unwrap();
        frame.step();
        assert_eq!(get(&frame, Output, "y"), [3 - 20, 2 + 10][swap % 2]);
    }
    assert_eq!(get(&frame, State, "count"), 100 + 10_000);
    assert_eq!(HEAP.get().1, heap);
    // Other tests map a few pages meanwhile. A leak would be 10,000.
    assert!(mapped("r-xp") < code + (1 << 20));
}

#[test]
fn borrowed_ports_use_the_callers_memory_for_one_step() {
    let port =
        |name, role, offset| Port { borrowed: true, ..Port::new(name, role, DType::I32, &[3], offset) };
    let body = "for (int i = 0; i < 3; i++) at(int *, 16)[i] = 2 * at(int *, 0)[i];";
    let mut frame =
        load(&compile(body, vec![port("x", Input, 0), port("y", Output, 16)], &[])).frame().unwrap();
    let (x, mut y) = ([1, 2, 3, 4], [0; 3]);
    let x: &[u8] = bytemuck::cast_slice(&x);
    frame
        .step_with(&mut [Borrow::Input(0, &x[..12]), Borrow::Output(1, bytemuck::cast_slice_mut(&mut y))])
        .unwrap();
    assert_eq!(y, [2, 4, 6]);

    frame.memory_mut().fill(0xff);
    frame.set(0, &[7, 8, 9]).unwrap();
    frame.step();
    assert_eq!((frame.get::<i32>(1).unwrap(), y), (&[14, 16, 18][..], [2, 4, 6]));

    assert_error(frame.step_with(&mut [Borrow::Input(0, x)]), "takes 12 bytes, not 16");
    assert_error(frame.step_with(&mut [Borrow::Input(0, &x[1..13])]), "not aligned");
    assert_error(frame.step_with(&mut [Borrow::Input(1, &x[..12])]), "of that role");
}
