//! Plans written by hand, which reach what the compiler may never emit. Most values are four words.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use parking_lot::Mutex;
use vkpjrt::error::{Code, Error, Result};
use vkpjrt::ir::{Donation, Element, MemoryKind, Port, Signature};
use vkpjrt::plan::{Binding, Constant, Dispatch, Plan, Range, Space, Step};
use vkpjrt::runtime::*;
use vkpjrt::spirv::{Access, Builder, Scalar};

use super::common::{bytes_of, call, download, upload, words};

pub const X: Range = at(Space::Argument(0), 0);
pub const Y: Range = at(Space::Argument(1), 0);
pub const OUT: Range = at(Space::Result(0), 0);
pub const TEMPORARY: Range = at(Space::Arena(0), 16);
pub const ONES: Range = at(Space::Constant(0), 0);
pub const MINUS_ONES: Range = at(Space::Constant(0), 16);

const fn at(space: Space, offset: u64) -> Range {
    Range { space, offset, size: 16 }
}

/// `to = left + right`. With several workgroups it runs past the ends of its ranges.
pub fn add(left: Range, right: Range, to: Range) -> Step {
    let bindings =
        [(left, false), (right, false), (to, true)].map(|(range, written)| Binding { range, written });
    Step::Dispatch(Dispatch {
        kernel: 0,
        bindings: bindings.into(),
        workgroups: [1; 3],
        sizes: Vec::new(),
        gate: None,
        label: "add".into(),
        flops: 4,
        nanoseconds: 4,
    })
}

pub fn copy(from: Range, to: Range) -> Step {
    Step::Copy { from, to }
}

pub fn plan(device: &Device, parameters: usize, steps: Vec<Step>) -> Plan {
    let builder = Builder::new(device.target());
    let [left, right, to] = [Access::Write; 3].map(|access| builder.buffer(Element::U32, 4, access));
    let index = builder.workgroup_id(0) * 4 + builder.local_index();
    let sum = left.load(index, 0, false).value() + right.load(index, 0, false).value();
    to.store(index, 0, Scalar::from_value(Element::U32, sum));
    let port = Port { ty: words(4), memory: MemoryKind::Device };
    Plan {
        signature: Signature {
            parameters: vec![port.clone(); parameters],
            results: vec![port],
            ..Signature::default()
        },
        arenas: vec![32],
        gate_bytes: 0,
        constants: vec![Constant::Packed(bytes_of([[1; 4], [u32::MAX; 4]].as_flattened()).into())],
        kernels: vec![builder.finish(4).unwrap()],
        steps,
        work: Default::default(),
    }
}

pub fn load(client: &Client, parameters: usize, steps: Vec<Step>) -> LoadedExecutable {
    let device = &client.devices()[0];
    client.load_plan(device, plan(device, parameters, steps)).unwrap()
}

/// The result takes over the first argument.
pub fn load_donating(client: &Client, parameters: usize, steps: Vec<Step>) -> LoadedExecutable {
    let device = &client.devices()[0];
    let mut plan = plan(device, parameters, steps);
    plan.signature.donations.push(Donation { parameter: 0, result: 0 });
    client.load_plan(device, plan).unwrap()
}

/// Counts its argument's first word down, and gives `x + 2 * x[0]`.
pub fn countdown() -> Vec<Step> {
    let body =
        vec![add(OUT, ONES, OUT), Step::Barrier, add(OUT, ONES, OUT), add(TEMPORARY, MINUS_ONES, TEMPORARY)];
    let predicate = Range { size: 1, ..TEMPORARY };
    vec![copy(X, OUT), copy(X, TEMPORARY), Step::While { condition: vec![], predicate, body }]
}

/// One dispatch with a given estimate, in which each workgroup adds its own number to its own word.
pub struct Numbering(LoadedExecutable, u32);

impl Numbering {
    pub fn load(client: &Client, workgroups: [u32; 3], nanoseconds: u64) -> Self {
        let (device, count) = (&client.devices()[0], workgroups.iter().product::<u32>());
        let builder = Builder::new(device.target());
        let cells = builder.buffer(Element::U32, count as usize, Access::Write);
        let row = builder.workgroup_id(2) * workgroups[1] + builder.workgroup_id(1);
        let index = row * workgroups[0] + builder.workgroup_id(0);
        cells.store(
            index,
            0,
            Scalar::from_value(Element::U32, cells.load(index, 0, false).value() + index + 1),
        );

        let range = Range { size: 4 * u64::from(count), ..OUT };
        let bindings = vec![Binding { range, written: true }];
        let Step::Dispatch(small) = add(X, X, OUT) else { unreachable!() };
        let dispatch = Dispatch { bindings, workgroups, label: "number".into(), nanoseconds, ..small };
        let mut plan = plan(device, 1, vec![Step::Dispatch(dispatch)]);
        plan.kernels = vec![builder.finish(1).unwrap()];
        plan.signature.parameters[0].ty = words(count as usize);
        plan.signature.results[0].ty = words(count as usize);
        plan.signature.donations.push(Donation { parameter: 0, result: 0 });
        Self(client.load_plan(device, plan).unwrap(), count)
    }

    /// Runs it, and finds that each workgroup ran once.
    #[track_caller]
    pub fn check(&self) {
        let zeros = upload(self.0.device(), &vec![0; self.1 as usize]);
        assert!(download(&call(&self.0, &[&zeros])).into_iter().eq(1..=self.1));
    }
}

/// Answers each receive with what the function gives.
pub struct Answer<F>(pub F);

impl<F: Fn() -> Result<Vec<u32>> + Send + Sync> HostCallbacks for Answer<F> {
    fn send(&self, _: i64, _: &[u8]) -> Result<()> {
        Err(Error::new(Code::Unknown, "nothing should be sent"))
    }

    fn receive(&self, _: i64, data: &mut [u8]) -> Result<()> {
        self.0().map(|values| data.copy_from_slice(&bytes_of(&values)))
    }
}

pub fn with_callbacks(callbacks: impl HostCallbacks + 'static) -> ExecuteOptions {
    ExecuteOptions { callbacks: Some(Arc::new(callbacks)), ..Default::default() }
}

/// A buffer that stays pending until its content, or an error, is sent.
pub fn promise(client: &Client) -> (Sender<Result<Vec<u32>>>, Buffer) {
    let (sender, receiver) = channel();
    let receiver: Mutex<Receiver<_>> = Mutex::new(receiver);
    let answer = Answer(move || {
        receiver.lock().recv().unwrap_or_else(|_| Err(Error::new(Code::Cancelled, "dropped")))
    });
    let executable = load(client, 0, vec![Step::Receive { channel: 1, data: OUT }]);
    (sender, executable.execute(&[], with_callbacks(answer)).unwrap().results.remove(0))
}
