//! Runs a graph one element at a time.

use roneo::backend::Evaluator;
use roneo::graph::{Graph, NodeId, Operation, RegionId, SourceRole};
use roneo::lower::Order;
use roneo_stencil_db::Archive;
use roneo_types::{DType, Scalar};
use std::sync::LazyLock;

static EVALUATOR: LazyLock<Evaluator> = LazyLock::new(|| Evaluator::new(Archive::find("native").unwrap()));

pub fn simulate(graph: &Graph, steps: usize, inputs: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let parse = |dtype: DType, bytes: &[u8]| -> Vec<Scalar> {
        bytes.chunks(dtype.bytes() as usize).map(|b| Scalar::from_bytes(dtype, b)).collect()
    };
    let mut values: Vec<Vec<Scalar>> = vec![Vec::new(); graph.nodes.len()];
    let mut outputs = vec![Vec::new(); graph.outputs.len()];
    for step in 0..steps {
        let (old, mut inputs) = (values.clone(), inputs.iter());
        for source in &graph.sources {
            let dtype = graph[source.node].dtype;
            values[source.node.0 as usize] = match &source.role {
                SourceRole::Input => {
                    let c = inputs.next().unwrap();
                    let n = c.len() / steps;
                    parse(dtype, &c[step * n..][..n])
                }
                SourceRole::State(_, Some(next)) if step > 0 => old[next.0 as usize].clone(),
                SourceRole::Param(i) | SourceRole::State(i, _) => parse(dtype, i),
            };
        }
        region(graph, RegionId(0), &mut values, 0, &[]);
        for (output, (_, node)) in outputs.iter_mut().zip(&graph.outputs) {
            output.extend(values[node.0 as usize].iter().flat_map(|s| s.bytes().to_vec()));
        }
    }
    outputs
}

fn region(graph: &Graph, r: RegionId, v: &mut Vec<Vec<Scalar>>, counter: i32, carries: &[Vec<Scalar>]) {
    let mut results: std::collections::HashMap<NodeId, Vec<Vec<Scalar>>> = Default::default();
    for (id, node) in graph.nodes.iter().enumerate().filter(|n| n.1.region == r) {
        let me = NodeId(id as u32);
        let (shape, size) = (graph.shape(me), graph.size(me));
        let ap = |o, x: &[Scalar]| EVALUATOR.apply(o, x).unwrap();
        let clamp = |i: Scalar, n: usize| {
            let i = i64::from(i.get::<i32>().unwrap());
            (if i < 0 { i + n as i64 } else { i }).clamp(0, n as i64 - 1) as usize
        };
        macro_rules! of {
            ($x:expr) => {
                v[$x.0 as usize]
            };
        }
        v[id] = match &node.operation {
            Operation::Source(_) => continue,
            Operation::Scalar(s) => vec![*s],
            Operation::Constant(c) => graph.constants[*c as usize]
                .chunks(node.dtype.bytes() as usize)
                .map(|b| Scalar::from_bytes(node.dtype, b))
                .collect(),
            Operation::Iota => (0..size as i32).map(Scalar::from).collect(),
            Operation::Apply(o, xs) => (0..size)
                .map(|i| {
                    ap(*o, &xs.map(|x| of!(x)[i % of!(x).len()])[..graph.ops.signature(*o).inputs.len()])
                })
                .collect(),
            Operation::View(x, view) => (0..size)
                .map(|mut i| {
                    let mut p = view.offset as isize;
                    for (l, s) in shape.iter().zip(&view.strides).rev() {
                        p += (i % l) as isize * s;
                        i /= l;
                    }
                    of!(x)[p as usize]
                })
                .collect(),
            Operation::Concatenate(parts, axis) => {
                let rows: usize = shape[..*axis as usize].iter().product();
                (0..rows)
                    .flat_map(|r| {
                        parts
                            .iter()
                            .flat_map(|p| {
                                let w = of!(p).len() / rows;
                                of!(p)[r * w..][..w].to_vec()
                            })
                            .collect::<Vec<_>>()
                    })
                    .collect()
            }
            Operation::Pack(xs) => xs.iter().map(|x| of!(x)[0]).collect(),
            Operation::Reduce { with, operand, .. } => {
                let n = of!(operand).len() / size;
                of!(operand)
                    .chunks(n)
                    .map(|t| Order::reduction(n).combine(t, |a, b| ap(*with, &[a, b])))
                    .collect()
            }
            Operation::MatMul(a, b) => {
                let (m, k, n) =
                    (shape[shape.len() - 2], graph.shape(*a)[shape.len() - 1], shape[shape.len() - 1]);
                let [t, p] = (if node.dtype == DType::Bool {
                    ["logical_and", "logical_or"]
                } else {
                    ["multiply", "add"]
                })
                .map(|name| {
                    graph.ops.overload(graph.ops.find(name).unwrap(), &[node.dtype; 2], node.dtype).unwrap()
                });
                (0..size)
                    .map(|i| {
                        Order::product(m, k, n).combine(
                            &(0..k)
                                .map(|j| {
                                    ap(
                                        t,
                                        &[of!(a)[i / n * k + j], of!(b)[i / (m * n) * k * n + j * n + i % n]],
                                    )
                                })
                                .collect::<Vec<_>>(),
                            |a, b| ap(p, &[a, b]),
                        )
                    })
                    .collect()
            }
            Operation::Take { array, index } => {
                let n = graph.shape(*array)[0];
                let w = of!(array).len() / n;
                of!(index).iter().flat_map(|i| of!(array)[clamp(*i, n) * w..][..w].to_vec()).collect()
            }
            Operation::Put { array, index, row } => {
                let mut a = of!(array).clone();
                let w = of!(row).len();
                a[clamp(of!(index)[0], shape[0]) * w..][..w].copy_from_slice(&of!(row));
                a
            }
            Operation::Counter => vec![counter.into()],
            Operation::Carry(p) => carries[*p as usize].clone(),
            Operation::Loop(l) => {
                let mut cs: Vec<_> = l.carries.iter().map(|c| of!(c.0).clone()).collect();
                let mut st: Vec<_> = l
                    .stacks
                    .iter()
                    .map(|s| vec![Scalar::zero(graph[*s].dtype); graph.size(*s) * l.count as usize])
                    .collect();
                for i in 0..l.count {
                    let i = if l.reverse { l.count - 1 - i } else { i };
                    region(graph, l.body, v, i as i32, &cs);
                    cs = l.carries.iter().map(|c| of!(c.1).clone()).collect();
                    for (s, x) in st.iter_mut().zip(&l.stacks) {
                        let w = of!(x).len();
                        s[i as usize * w..][..w].copy_from_slice(&of!(x));
                    }
                    if l.until.is_some_and(|u| of!(u)[0] == true.into()) {
                        break;
                    }
                }
                results.insert(me, [cs, st].concat());
                vec![]
            }
            Operation::Cond(c) => {
                let (r, xs) = &c.branches[usize::from(of!(c.test)[0] != true.into())];
                region(graph, *r, v, 0, &[]);
                results.insert(me, xs.iter().map(|x| of!(x).clone()).collect());
                vec![]
            }
            Operation::Result(o, p) => results[o][*p as usize].clone(),
            Operation::Routine(..) => unreachable!(),
        };
    }
}
