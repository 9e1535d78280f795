//! Tells the allocator the future: each use's next use, and what each loop needs.

use roneo_stencil_db::Class;
use rustc_hash::FxHashMap;

use super::{Action, NEVER, Plan, Use, Var, Variable};

pub(super) fn annotate(plan: &mut Plan) {
    if !plan.loops.is_empty() {
        find_invariants(plan);
    }
    link_uses(plan);
    for position in 0..plan.loops.len() {
        if !plan.loops[position].has_loop {
            plan.loops[position].pressure = pressure(plan, position);
        }
    }
}

fn find_invariants(plan: &mut Plan) {
    let mut open: Vec<(usize, FxHashMap<Var, u32>)> = Vec::new();
    for task in &plan.tasks {
        let mut reads = Vec::new();
        match task.action {
            Action::Head(id) => reads.extend(plan.loops[id as usize].carried.iter().map(|c| c.first.var)),
            Action::Repeat => {
                reads.extend(
                    open.last().into_iter().flat_map(|(id, _)| &plan.loops[*id].carried).map(|c| c.next.var),
                );
            }
            _ => {}
        }
        let note =
            |open: &mut Vec<(usize, FxHashMap<Var, u32>)>, plan_loops: &[super::LoopPlan], var: Var| {
                if let Some((id, counts)) = open.last_mut()
                    && var.is_allocated()
                    && plan.variables[var.index()].born <= plan_loops[*id].start
                {
                    *counts.entry(var).or_default() += 1;
                }
            };
        task.inputs.into_iter().chain(reads).for_each(|var| note(&mut open, &plan.loops, var));
        match task.action {
            Action::Head(id) => open.push((id as usize, FxHashMap::default())),
            Action::Repeat => {
                let Some((id, counts)) = open.pop() else { continue };
                let mut counts: Vec<_> = counts.into_iter().collect();
                counts.sort_unstable_by_key(|&(var, count)| (std::cmp::Reverse(count), var));
                counts.iter().for_each(|&(var, _)| note(&mut open, &plan.loops, var));
                plan.loops[id].invariants = counts.into_iter().map(|(var, _)| Use::of(var)).collect();
            }
            _ => {}
        }
    }
}

fn link_uses(plan: &mut Plan) {
    fn note(variable: &mut Variable, position: u32) {
        variable.first_use = position;
        variable.last_use = variable.last_use.max(position);
    }
    fn link(variables: &mut [Variable], mut uses: Vec<&mut Use>, position: u32) {
        uses.iter_mut().for_each(|entry| entry.next_use = variables[entry.var.index()].first_use);
        uses.iter().for_each(|entry| note(&mut variables[entry.var.index()], position));
    }
    let by_end: FxHashMap<u32, usize> =
        plan.loops.iter().enumerate().map(|(id, plan)| (plan.end, id)).collect();
    for (position, task) in plan.tasks.iter_mut().enumerate().rev() {
        let position = position as u32;
        task.next_uses = task.inputs.map(|var| plan.variables[var.index()].first_use);
        task.inputs.iter().for_each(|var| note(&mut plan.variables[var.index()], position));
        match task.action {
            Action::Head(id) => {
                let firsts = plan.loops[id as usize].carried.iter_mut().map(|carried| &mut carried.first);
                link(&mut plan.variables, firsts.collect(), position);
            }
            Action::Repeat => {
                let current = &mut plan.loops[by_end[&position]];
                let nexts = current.carried.iter_mut().map(|carried| &mut carried.next);
                link(&mut plan.variables, nexts.chain(&mut current.invariants).collect(), position);
            }
            _ => {}
        }
    }
}

/// The most registers of each class that the values born in a loop take at once.
fn pressure(plan: &Plan, id: usize) -> [u32; 2] {
    let current = &plan.loops[id];
    let (mut live, mut most) = ([0u32; 2], [0; 2]);
    let bank = |var: Var| {
        let variable = &plan.variables[var.index()];
        let counts = var.is_allocated() && variable.born > current.start && variable.class != Class::Memory;
        counts.then_some(usize::from(variable.class == Class::Float))
    };
    current.carried.iter().filter_map(|carried| bank(carried.var)).for_each(|bank| live[bank] += 1);
    for position in current.start + 1..current.end {
        let task = &plan.tasks[position as usize];
        let distinct = (0..3).filter(|&i| !task.inputs[..i].contains(&task.inputs[i]));
        let inputs = distinct.filter_map(|i| bank(task.inputs[i]).map(|bank| (i, bank)));
        for (input, bank) in inputs.clone() {
            let variable = &plan.variables[task.inputs[input].index()];
            live[bank] += u32::from(variable.home != super::Home::None && variable.first_use == position);
        }
        most = [most[0].max(live[0]), most[1].max(live[1])];
        for (_, bank) in inputs.filter(|&(input, _)| task.next_uses[input] == NEVER) {
            live[bank] = live[bank].saturating_sub(1);
        }
        if let Some(bank) = bank(task.result) {
            live[bank] += 1;
            most[bank] = most[bank].max(live[bank]);
        }
    }
    most
}
