//! Each stage of the compiler, on the files of its folder in `tests/stages`. `tests/README.md` says how to add one.

mod architecture;
mod case;
mod retrace;

use case::{Case, each_case};
use roneo::backend::{self, Code, Observer};
use roneo::builder::{Sources, flatten};
use roneo::graph::NodeId;
use roneo::kernel::Kernel;
use roneo::{Builder, Graph, Host, Math, Options};
use roneo_stencil_db::{Archive, disassemble};

#[test]
fn simplify() {
    each_case("simplify", |case| {
        flatten(&case.graph(), Host::native().unwrap().op_set().clone()).unwrap().to_string()
    });
}

#[test]
fn fast_math() {
    each_case("fast-math", |case| case.graph().prepared(Math::Fast).unwrap().to_string());
}

/// The gradient of the first output by every input, and its change when every input moves along a direction.
#[test]
fn derive() {
    fn derivatives(graph: &Graph) -> roneo::Result<String> {
        let mut builder = Builder::new()?;
        let (inputs, y) = retrace::retrace(graph, &mut builder)?;
        let names = || graph.sources.iter().map(|source| &source.name);
        let gradients: Vec<_> =
            names().map(|name| format!("by {name}")).zip(builder.grad(y, &inputs)?).collect();
        let reverse = builder.finish(&gradients, Sources::All)?;

        let mut directions: Vec<(NodeId, NodeId)> = Vec::new();
        for (name, x) in names().zip(inputs) {
            let (dtype, shape) = (builder.dtype(x), builder.dims(x));
            directions.push((x, builder.input(&format!("d{name}"), dtype, &shape)?));
        }
        let change = builder.jvp(y, &directions)?;
        let forward = builder.finish(&[("change".into(), change)], Sources::All)?;
        Ok(format!("# reverse\n{reverse}\n# forward\n{forward}"))
    }
    each_case("derive", |case| derivatives(&case.graph()).unwrap());
}

#[test]
fn lower() {
    each_case("lower", |case| {
        case.for_targets(|archive| {
            let stages = case.graph().stages(&archive.machine().name, &Options::default()).unwrap();
            stages.passes.into_iter().find(|pass| pass.name == "lower").unwrap().kernel.unwrap()
        })
    });
}

/// Keeps the first kernel that one pass gives.
struct Watch(&'static str, Option<Kernel>);

impl Observer for Watch {
    fn passed(&mut self, pass: &'static str, kernel: Option<&Kernel>) {
        if pass == self.0 && self.1.is_none() {
            self.1 = kernel.cloned();
        }
    }
}

fn rewrite_kernels(pass: &'static str) {
    each_case(pass, |case| {
        case.for_targets(|archive| {
            let mut watch = Watch(pass, None);
            backend::compile_observed(
                &case.kernel(archive),
                &case.ports(),
                archive,
                Default::default(),
                &mut watch,
            )
            .unwrap();
            watch.1.map_or("unchanged\n".into(), |kernel| kernel.display(archive.ops()).to_string())
        })
    });
}

#[test]
fn vectorise() {
    rewrite_kernels("vectorise");
}

#[test]
fn substitute() {
    rewrite_kernels("substitute");
}

#[test]
fn reroll() {
    rewrite_kernels("reroll");
}

fn compile(case: &Case, archive: &Archive) -> Result<Code, backend::Error> {
    backend::compile(&case.kernel(archive), &case.ports(), archive)
}

/// The order of a schedule and the choice of registers show only in the code.
fn list_kernels(stage: &str) {
    each_case(stage, |case| {
        case.for_targets(|archive| {
            let Code { linked, frame_bytes, .. } = compile(case, archive).unwrap();
            let code = disassemble(archive.platform(), &linked.bytes[..linked.step_bytes as usize], 0);
            let lines: String = code.iter().map(|instruction| format!("{}\n", instruction.text)).collect();
            format!("; frame {frame_bytes} B\n{lines}")
        })
    });
}

#[test]
fn schedule() {
    list_kernels("schedule");
}

#[test]
fn allocate() {
    list_kernels("allocate");
}

#[test]
fn check() {
    each_case("check", |case| {
        case.for_targets(|archive| match compile(case, archive) {
            Err(backend::Error::Refused { fault, .. }) => format!("{fault}\n"),
            other => panic!("the checker did not refuse it: {:?}", other.map(drop)),
        })
    });
}

#[test]
fn verify_graph() {
    each_case("verify-graph", |case| Graph::parse(&case.text).map(drop).unwrap_err().to_string());
}

#[test]
fn verify_kernel() {
    let archive = Archive::find("x86_64").unwrap();
    each_case("verify-kernel", |case| {
        Kernel::parse(&case.text, archive.ops()).map(drop).unwrap_err().to_string()
    });
}

/// Whole programs, without the library routines that they call.
#[test]
fn listings() {
    each_case("listings", |case| {
        case.for_targets(|archive| {
            let listing = case.graph().compile(&archive.machine().name).unwrap().disassemble();
            let (head, code) = listing.split_once("\n\n").unwrap();
            let mut parts = code.split("\n\n");
            let step = parts.next().unwrap().trim_end();
            let routines: String =
                parts.map(|part| format!("{} ...\n", part.lines().next().unwrap())).collect();
            format!("{head}\n{step}\n{routines}")
        })
    });
}
