//! Random array programs, against NumPy's results, its printing, and finite differences.

use roneo::builder::{Arg, Builder, Overlap, Result};
use roneo::graph::NodeId;
use roneo::library::{self, Index, Norm, Reduction, Triangle};
use roneo::{DType, Tensor};
use serde::Deserialize;

use crate::derivatives::check_derivatives;
use crate::harness::{finish, is_close, numbers, run};

#[derive(Deserialize)]
struct Array {
    dtype: DType,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

impl Array {
    fn tensor(&self) -> Tensor {
        Tensor::from_bytes(self.dtype, &self.shape, &self.bytes[..]).unwrap()
    }
}

#[derive(Debug, Deserialize)]
enum Item {
    Integer(i32),
    Value(usize),
    Slice(Option<isize>, Option<isize>, isize),
    NewAxis,
}

#[derive(Debug, Deserialize)]
struct Step {
    name: String,
    operands: Vec<usize>,
    numbers: Vec<isize>,
    index: Vec<Item>,
}

#[derive(Deserialize)]
struct Program {
    given: Vec<Array>,
    steps: Vec<Step>,
    result: Array,
    str: String,
    repr: String,
}

fn programs(seed: u32, count: usize, smooth: bool) -> Vec<Program> {
    let seed = std::env::var("RONEO_SEED").map_or(seed, |seed| seed.parse().unwrap());
    let request = serde_json::json!({ "seed": seed, "count": count, "smooth": smooth });
    roneo_reference::run(include_str!("programs.py"), &request).unwrap()
}

fn reduction(name: &str) -> Option<Reduction> {
    use Reduction::*;
    let all = [Sum, Prod, Mean, Min, Max, Any, All, Median, Var(0), ArgMin, ArgMax];
    all.into_iter().find(|it| format!("{it:?}").to_lowercase().trim_end_matches("(0)") == name)
}

fn apply(b: &mut Builder, step: &Step, values: &[NodeId]) -> Result<NodeId> {
    let (v, n): (Vec<NodeId>, _) = (step.operands.iter().map(|at| values[*at]).collect(), &step.numbers[..]);
    let (x, args): (_, Vec<Arg>) = (v[0], v.iter().map(|it| Arg::Node(*it)).collect());
    let item = |item: &Item| match *item {
        Item::Integer(at) => Index::At(at.into()),
        Item::Value(at) => Index::At(values[at].into()),
        Item::Slice(start, stop, step) => Index::Slice(start, stop, step),
        Item::NewAxis => Index::NewAxis,
    };
    let index: Vec<Index> = step.index.iter().map(item).collect();
    let overlap = || [Overlap::Full, Overlap::Same, Overlap::Valid][n[0] as usize];
    match &step.name[..] {
        "transpose" => library::transpose(b, x, Some(n)),
        "reshape" => library::reshape(b, x, n),
        "flip" => b.flip(x, Some(n)),
        "roll" => library::roll(b, x, n[0], n[1]),
        "tile" => library::tile(b, x, &n.iter().map(|count| *count as usize).collect::<Vec<_>>()),
        "repeat" => library::repeat(b, x, n[0] as usize, n[1]),
        "diag" => library::diag(b, x, n[0]),
        "tril" => library::tril(b, x, n[0]),
        "diff" => library::diff(b, x, n[0]),
        "windows" => b.sliding_windows(x, n[0] as usize, n[1]),
        "concatenate" => b.concatenate(&v, n[0]),
        "stack" => b.stack(&args, n[0]),
        "eye" => {
            let &[.., rows, columns] = b.shape(x) else { unreachable!() };
            library::eye(b, rows, columns, n[0], b.dtype(x)).and_then(|eye| b.eval(x * eye))
        }
        "index" => library::index(b, x, &index),
        "set" => library::set(b, x, &index, v[1]),
        "add_at" => library::update(b, x, &index, args[1], Some(b.op("add")?)),
        "norm" => library::norm(b, x, Norm::Euclidean, Some(&n[1..]), n[0] == 1),
        "matmul" => b.matmul(x, v[1]),
        "dot" => library::dot(b, x, v[1]),
        "outer" => library::outer(b, x, v[1]),
        "cross" => library::cross(b, x, v[1]),
        "trace" => library::trace(b, x, 0),
        "solve" => library::solve(b, x, v[1]),
        "lower" => library::solve_triangular(b, x, v[1], Triangle::Lower),
        "upper" => library::solve_triangular(b, x, v[1], Triangle::Upper),
        "cholesky" => library::cholesky(b, x),
        "inv" => library::inv(b, x),
        "det" => library::det(b, x),
        "sort" => library::sort(b, x, n[0]),
        "argsort" => library::argsort(b, x, n[0]),
        "cumsum" => library::cumsum(b, x, n[0]),
        "cumprod" => library::cumprod(b, x, n[0]),
        "convolve" => b.convolve(x, v[1], overlap()),
        "correlate" => library::correlate(b, x, v[1], overlap()),
        "polyval" => library::polyval(b, x, args[1]),
        "searchsorted" => library::searchsorted(b, v[1], args[0], false),
        "interp" => library::interp(b, args[0], v[1], v[2], [None; 2]),
        "interp2" => library::interp2(b, args[0], args[1], v[2], v[3], v[4]),
        name => match reduction(name) {
            Some(reduction) => library::reduce(b, reduction, x, Some(&n[1..]), n[0] == 1),
            None => b.call(name, &args),
        },
    }
}

/// The builder, the inputs with their values, and the result.
fn trace(program: &Program) -> (roneo::Builder, Vec<(NodeId, Tensor)>, NodeId) {
    let (mut builder, mut values, mut inputs) = (roneo::Builder::new().unwrap(), Vec::new(), Vec::new());
    let mut given = program.given.iter().map(Array::tensor);
    for step in &program.steps {
        let value = match &step.name[..] {
            "constant" => builder.constant(&given.next().unwrap()),
            "input" => {
                let value = given.next().unwrap();
                let name = format!("x{}", inputs.len());
                builder.input(&name, value.dtype(), value.shape()).inspect(|node| inputs.push((*node, value)))
            }
            _ => apply(&mut builder, step, &values),
        };
        values.push(value.unwrap());
    }
    (builder, inputs, values[values.len() - 1])
}

/// Runs a check on every program, and then fails if any did.
fn check_all(programs: &[Program], check: fn(&Program)) {
    let fails = |program: &&Program| std::panic::catch_unwind(|| check(program)).is_err();
    let describe = |program: &Program| {
        let given: Vec<_> = program.given.iter().map(|it| (it.dtype, &it.shape)).collect();
        println!("on {given:?}: {:?}", program.steps);
    };
    assert_eq!(programs.iter().filter(fails).map(describe).count(), 0, "failures");
}

#[test]
fn random_programs_compute_and_print_as_numpy_does() {
    check_all(&programs(1, 1200, false), |program| {
        let ((mut builder, inputs, result), expected) = (trace(program), program.result.tensor());
        let values: Vec<Tensor> = inputs.into_iter().map(|(_, value)| value).collect();
        let found = run(&finish(&mut builder, &[result]), &values).remove(0);
        assert_eq!((found.dtype(), found.shape()), (expected.dtype(), expected.shape()));
        let tolerance = if values.iter().any(|it| it.dtype() == DType::F32) { 1e-3 } else { 1e-10 };
        assert!(is_close(&numbers(&found), &numbers(&expected), tolerance), "{found}\nis not\n{expected}");
        assert_eq!(format!("{expected:?}"), program.repr);
        assert_eq!(expected.to_string(), program.str);
    });
}

#[test]
fn random_programs_have_the_derivatives_of_finite_differences() {
    check_all(&programs(2, 200, true), |program| {
        let (mut builder, inputs, result) = trace(program);
        check_derivatives(&mut builder, &inputs, result);
    });
}
