//! Compiles a tape with Cranelift. The harness loads this library, and keeps to each function's contract.

use std::collections::HashMap;
use std::ffi::{CStr, c_char};

use cranelift_codegen::Context;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::types::{F32, I64};
use cranelift_codegen::ir::{
    AbiParam, ExtFuncData, ExternalName, Function, InstBuilder, MemFlagsData, Signature, UserExternalName,
    Value,
};
use cranelift_codegen::isa::{CallConv, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Linkage, Module, default_libcall_names};

/// A function in Cranelift's own form, ready to compile.
pub struct Job {
    isa: OwnedTargetIsa,
    function: Function,
    /// The C functions that it calls, in the order of their numbers.
    imports: Vec<String>,
    compiled: Option<JITModule>,
}

fn float_function(convention: CallConv) -> Signature {
    let float = vec![AbiParam::new(F32)];
    Signature { params: float.clone(), returns: float, call_conv: convention }
}

/// Each line of `tape` is an op's name and its operands. The function takes pointers to inputs and outputs.
fn translate(tape: &str, convention: CallConv) -> (Function, Vec<String>) {
    let mut function = Function::new();
    function.signature =
        Signature { params: vec![AbiParam::new(I64); 2], returns: vec![], call_conv: convention };
    let signature = function.import_signature(float_function(convention));
    let block = function.dfg.make_block();
    function.layout.append_block(block);
    let [inputs, outputs] = [(); 2].map(|()| function.dfg.append_block_param(block, I64));
    let mut cursor = FuncCursor::new(&mut function).at_bottom(block);

    let (mut values, mut imports, mut callees) = (Vec::<Value>::new(), Vec::new(), HashMap::new());
    for line in tape.lines() {
        let words: Vec<&str> = line.split(' ').collect();
        let number = |at: usize| words[at].parse::<usize>().expect("an operand is a number");
        let value = |at: usize| values[number(at)];
        let result = match words[0] {
            "input" => {
                cursor.ins().load(F32, MemFlagsData::trusted().with_readonly(), inputs, 4 * number(1) as i32)
            }
            "output" => {
                cursor.ins().store(MemFlagsData::trusted(), value(2), outputs, 4 * number(1) as i32);
                continue;
            }
            "constant" => cursor.ins().f32const(words[1].parse::<f32>().expect("a constant is a float")),
            "add" => cursor.ins().fadd(value(1), value(2)),
            "subtract" => cursor.ins().fsub(value(1), value(2)),
            "multiply" => cursor.ins().fmul(value(1), value(2)),
            "divide" => cursor.ins().fdiv(value(1), value(2)),
            "negative" => cursor.ins().fneg(value(1)),
            "absolute" => cursor.ins().fabs(value(1)),
            "sqrt" => cursor.ins().sqrt(value(1)),
            "less" => cursor.ins().fcmp(FloatCC::LessThan, value(1), value(2)),
            "where" => cursor.ins().select(value(1), value(2), value(3)),
            // On x86 this pattern is one instruction, where fmin and fmax branch to handle NaN.
            name @ ("minimum" | "maximum") => {
                let (low, high) = if name == "minimum" { (1, 2) } else { (2, 1) };
                let less = cursor.ins().fcmp(FloatCC::LessThan, value(low), value(high));
                cursor.ins().select(less, value(1), value(2))
            }
            name => {
                let callee = *callees.entry(name).or_insert_with(|| {
                    let id = UserExternalName::new(0, imports.len() as u32);
                    imports.push(format!("{name}f"));
                    let name = ExternalName::user(cursor.func.declare_imported_user_function(id));
                    cursor.func.import_function(ExtFuncData {
                        name,
                        signature,
                        colocated: false,
                        patchable: false,
                    })
                });
                let call = cursor.ins().call(callee, &[value(1)]);
                cursor.func.dfg.first_result(call)
            }
        };
        values.push(result);
    }
    cursor.ins().return_(&[]);
    (function, imports)
}

/// Builds a tape's function, for these values of Cranelift's `opt_level` and `regalloc_algorithm`.
///
/// # Safety
/// Each argument is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn prepare(
    tape: *const c_char,
    level: *const c_char,
    allocator: *const c_char,
) -> Box<Job> {
    // SAFETY: the caller passes C strings.
    let [tape, level, allocator] =
        [tape, level, allocator].map(|text| unsafe { CStr::from_ptr(text) }.to_string_lossy());
    let mut flags = settings::builder();
    for (name, value) in
        [("opt_level", &*level), ("regalloc_algorithm", &allocator), ("enable_verifier", "false")]
    {
        flags.set(name, value).expect("Cranelift has this setting");
    }
    let isa = cranelift_native::builder().expect("Cranelift supports this CPU");
    let isa = isa.finish(settings::Flags::new(flags)).expect("the settings suit this CPU");
    let (function, imports) = translate(&tape, isa.default_call_conv());
    Box::new(Job { isa, function, imports, compiled: None })
}

/// Compiles the job's function, and gives its entry. The code of the job's last compilation is freed.
///
/// # Safety
/// That code is not run again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn compile(job: &mut Job) -> *const u8 {
    let mut module = JITModule::new(JITBuilder::with_isa(job.isa.clone(), default_libcall_names()));
    let signature = float_function(job.isa.default_call_conv());
    for name in &job.imports {
        module.declare_function(name, Linkage::Import, &signature).expect("each name is declared once");
    }
    let id = module.declare_anonymous_function(&job.function.signature).expect("the module is new");
    module
        .define_function(id, &mut Context::for_function(job.function.clone()))
        .expect("the function is valid");
    module.finalize_definitions().expect("the code can be mapped");
    let entry = module.get_finalized_function(id);
    if let Some(last) = job.compiled.replace(module) {
        // SAFETY: the caller does not run it again.
        unsafe { last.free_memory() };
    }
    entry
}
