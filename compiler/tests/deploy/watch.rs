//! The assembly with which `caller.c` watches every register across a call.

use roneo_targets::{Port, Target};

/// The slot of each register in `own`, `before` and `after`.
const SLOT_BYTES: usize = 8;

/// How to load, store and zero one kind of register. `@` stands for the register and `?` for its slot's offset.
type Moves = [&'static str; 3];
const LOAD: usize = 0;
const STORE: usize = 1;
const ZERO: usize = 2;

pub struct Registers<'a> {
    target: &'a Target,
    /// Every register but the stack pointer, the first argument and those that the watcher needs itself.
    all: Vec<String>,
    /// Those of them that a compiler does not let assembly overwrite.
    reserved: &'static [&'static str],
    ints: Moves,
    floats: Moves,
    /// Points the base of `ints` and `floats` at the array `@`.
    point: &'static str,
    /// The register for the return address, and how to get it there and return through it.
    link: [&'static str; 3],
}

fn numbered(prefix: &str, numbers: impl IntoIterator<Item = u8>) -> Vec<String> {
    numbers.into_iter().map(|number| format!("{prefix}{number}")).collect()
}

impl Registers<'_> {
    pub fn of(target: &Target) -> Registers<'_> {
        let named = |names: &str| names.split(' ').map(str::to_owned).collect();
        let (is_wide, float_bytes) = (target.registers.word_bytes == 8, target.registers.float_bytes);
        let (all, reserved, ints, floats, point, link): (Vec<String>, &[&str], _, _, _, _) = match target
            .isa
            .as_str()
        {
            // System V keeps no vector register.
            "x86_64" => (
                [named("rbx rbp rcx rdx rsi"), numbered("r", 8..16)].concat(),
                &[],
                ["mov ?(%rax), %@", "mov %@, ?(%rax)", "xor %@, %@"],
                [""; 3],
                "mov $@, %eax",
                ["rcx", "pop %rcx", "push %rcx; ret"],
            ),
            "x86" => (
                named("ebx ebp ecx edx esi edi"),
                &[],
                ["mov ?(%eax), %@", "mov %@, ?(%eax)", "xor %@, %@"],
                [""; 3],
                "mov $@, %eax",
                ["ecx", "pop %ecx", "push %ecx; ret"],
            ),
            "aarch64" => (
                [numbered("x", 2..30), numbered("v", 0..32)].concat(),
                &["x18", "x29"],
                ["ldr @, [x1, ?]", "str @, [x1, ?]", "mov @, 0"],
                ["add x30, x1, ?; ld1 {@.1d}, [x30]", "add x30, x1, ?; st1 {@.1d}, [x30]", "movi @.2d, 0"],
                "adrp x1, @; add x1, x1, :lo12:@",
                ["x30", "", "ret"],
            ),
            "arm" => (
                [numbered("r", 3..13), numbered("s", (0..32).filter(|_| float_bytes > 0))].concat(),
                &[],
                ["ldr r2, [r1, #?]; mov @, r2", "mov r2, @; str r2, [r1, #?]", "movs r2, #0; mov @, r2"],
                ["vldr @, [r1, #?]", "vstr @, [r1, #?]", "movs r2, #0; vmov @, r2"],
                "ldr r1, =@",
                ["lr", "", "bx lr; .ltorg"],
            ),
            "riscv" => (
                [numbered("x", (3..10).chain(12..32)), numbered("f", (0..32).filter(|_| float_bytes > 0))]
                    .concat(),
                &["x3", "x4"],
                if is_wide {
                    ["ld @, ?(a1)", "sd @, ?(a1)", "li @, 0"]
                } else {
                    ["lw @, ?(a1)", "sw @, ?(a1)", "li @, 0"]
                },
                match float_bytes {
                    8 => ["fld @, ?(a1)", "fsd @, ?(a1)", "fmv.w.x @, zero"],
                    _ => ["flw @, ?(a1)", "fsw @, ?(a1)", "fmv.w.x @, zero"],
                },
                "lla a1, @",
                ["ra", "", "ret"],
            ),
            "loongarch64" => (
                [numbered("$r", (2..3).chain(6..32)), numbered("$f", 0..32)].concat(),
                &["$r2", "$r21"],
                ["ld.d @, $a1, ?", "st.d @, $a1, ?", "move @, $zero"],
                ["fld.d @, $a1, ?", "fst.d @, $a1, ?", "movgr2fr.d @, $zero"],
                "la.pcrel $a1, @",
                ["$ra", "", "ret"],
            ),
            isa => panic!("describe the registers of {isa} here"),
        };
        Registers { target, all, reserved, ints, floats, point, link }
    }

    /// One of the [`Moves`] for each register.
    fn each<'n>(&self, action: usize, names: impl IntoIterator<Item = &'n str>) -> String {
        let line = |(slot, name): (usize, &str)| {
            let is_float = ["v", "s", "f", "$f", "xmm"].iter().any(|prefix| name.starts_with(prefix));
            let moves = if is_float { self.floats } else { self.ints };
            moves[action].replace('@', name).replace('?', &(slot * SLOT_BYTES).to_string()) + "\n"
        };
        names.into_iter().enumerate().map(line).collect()
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.all.iter().map(String::as_str)
    }

    /// The macros that `caller.c` needs.
    pub fn definitions(&self) -> String {
        let free = || self.names().filter(|name| !self.reserved.contains(name));
        let code = self.each(ZERO, free()).replace('%', "%%");
        let clobbers: String = free().map(|name| format!("{name:?}, ")).collect();
        let bytes = (self.all.len() + 1) * SLOT_BYTES;
        format!("#define REGISTER_BYTES {bytes}\n#define OVERWRITE_ALL {code:?} : : : {clobbers}\"memory\"\n")
    }

    /// The watchers, and two steps. `idioms` enters, calls a routine, overwrites every register that stencils may
    /// use, each save's within that save, and leaves. `vandal` overwrites one and just returns, to show that a watcher notices.
    pub fn steps(&self) -> String {
        let Target { registers, idioms, saves, thumb, port, isa, .. } = self.target;
        let [link, arrive, leave] = self.link;
        let mode = if *thumb { ".thumb; .thumb_func" } else { "" };
        let function = |name: &str, body: String| {
            format!(".balign 16\n.globl {name}\n.type {name}, %function\n{mode}\n{name}:\n{body}\n")
        };
        let array = |name: &str, action| {
            // The link comes first or last, since it may serve as a temporary between.
            let moves = self.each(action, [link].into_iter().chain(self.names()));
            let (own_link, others) = moves.split_once('\n').unwrap();
            let [first, last] = if action == LOAD { [others, own_link] } else { [own_link, others] };
            format!("{}\n{first}\n{last}\n", self.point.replace('@', name))
        };

        let mut text = if isa == "arm" { ".syntax unified\n.text\n" } else { ".text\n" }.to_owned();
        for step in ["reference", "vandal", "idioms", "roneo_step", "probe_step"] {
            let call = idioms.call.replace("roneo_callee", step);
            let (before, after) =
                (array("own", STORE) + &array("before", LOAD), array("after", STORE) + &array("own", LOAD));
            text += &function(&format!("watch_{step}"), format!("{arrive}\n{before}{call}\n{after}{leave}"));
        }
        let used = [registers.base_banks(), registers.float.clone(), vec![registers.scratch.clone()]]
            .concat()
            .concat();
        // A double-precision register of Arm's is two single ones.
        let halves = |name: &String| match name.strip_prefix('d').and(registers.number(name)) {
            Some(number) => numbered("s", 2 * number..2 * number + 2),
            None => vec![name.clone()],
        };
        let used: Vec<String> = used.iter().flat_map(halves).collect();
        let is_saved = |name: &&String| saves.iter().any(|save| save.registers.contains(name));
        let mut overwrite = String::new();
        for save in saves.iter().filter(|save| used.contains(&save.registers[0])) {
            let own = self.each(ZERO, save.registers.iter().map(String::as_str));
            assert_eq!(save.stack % 8, 0, "a save keeps the stack aligned");
            overwrite += &format!("{}\n{own}{}\n", save.push, save.pop);
        }
        overwrite += &self.each(ZERO, used.iter().filter(|name| !is_saved(name)).map(String::as_str));
        let [enter, done] = [&idioms.enter, &idioms.leave].map(|idiom| idiom.replace("%%", "%"));
        text += &function(
            "idioms",
            format!("{enter}\n{}\n{overwrite}{done}\n.balign 8\nroneo_constants:", idioms.call),
        );
        text +=
            &function("vandal", format!("{arrive}\n{}{leave}", self.each(ZERO, [registers.frame.as_str()])));
        text += ".section .rodata\n.globl image, image_end\nimage: .incbin \"probe.img\"\nimage_end:\n";
        text + if *port == Port::Linux { ".section .note.GNU-stack, \"\", %progbits\n" } else { "" }
    }
}
