//! Launches wait in a queue until someone needs their results, or takes them to make a graph.
//! A queue with no GPU only counts memory and collects launches, which is how both are planned.

use std::{collections::HashMap, sync::Arc};

use bytemuck::Pod;
use scalelab_ops::{Error, Result};

use crate::{
    Graph, Target,
    compile::Functions,
    driver::{Address, Allocation, Stream, TensorMap},
    kernel::Launch,
};

/// The driver rounds each allocation up to this many bytes.
const GRANULE: u64 = 512;

/// Memory on the GPU, or its stand-in when planning.
#[derive(Clone, Debug)]
pub(crate) struct Buffer {
    pub address: Address,
    allocation: Option<Arc<Allocation>>,
}

pub(crate) struct Queue {
    pub target: Target,
    gpu: Option<(Arc<Stream>, Arc<Functions>)>,
    launches: Vec<Launch>,
    /// Launches hold bare addresses, so memory is kept here until those that may use it have started.
    memory: Vec<Arc<Allocation>>,
    allocated: u64,
    scratch: HashMap<(&'static str, [u64; 3]), Buffer>,
    constants: HashMap<Vec<u8>, Buffer>,
}

fn no_gpu() -> Error {
    Error::Unsupported("a plan made with no GPU cannot be run".into())
}

impl Buffer {
    fn allocation(&self) -> Result<&Allocation> {
        self.allocation.as_deref().ok_or_else(no_gpu)
    }
}

impl Queue {
    pub fn new(target: Target, gpu: Option<(Arc<Stream>, Arc<Functions>)>) -> Self {
        let (scratch, constants) = Default::default();
        Self { target, gpu, launches: Vec::new(), memory: Vec::new(), allocated: 0, scratch, constants }
    }

    fn gpu(&self) -> Result<(&Arc<Stream>, &Functions)> {
        self.gpu.as_ref().map(|(stream, functions)| (stream, &**functions)).ok_or_else(no_gpu)
    }

    /// All the bytes asked for so far.
    pub fn allocated(&self) -> u64 {
        self.allocated
    }

    /// `count` zeroed values.
    pub fn allocate<T>(&mut self, count: usize) -> Result<Buffer> {
        let bytes = count * size_of::<T>();
        let stand_in = GRANULE + self.allocated;
        self.allocated += (bytes as u64).next_multiple_of(GRANULE);
        let Some((stream, _)) = &self.gpu else {
            return Ok(Buffer { address: stand_in, allocation: None });
        };
        let allocation = Arc::new(stream.allocate(bytes)?);
        self.memory.push(allocation.clone());
        Ok(Buffer { address: allocation.address, allocation: Some(allocation) })
    }

    /// Working memory, shared by every request with the same purpose, `detail` and size.
    pub fn scratch<T>(&mut self, purpose: &'static str, detail: [u64; 2], count: usize) -> Result<Address> {
        let key = (purpose, [detail[0], detail[1], count as u64]);
        if !self.scratch.contains_key(&key) {
            let buffer = self.allocate::<T>(count)?;
            self.scratch.insert(key, buffer);
        }
        Ok(self.scratch[&key].address)
    }

    /// A table that kernels only read.
    pub fn constant<T: Pod>(&mut self, values: &[T]) -> Result<Address> {
        let bytes: &[u8] = bytemuck::cast_slice(values);
        if !self.constants.contains_key(bytes) {
            let buffer = self.allocate::<T>(values.len())?;
            if let Some((stream, _)) = &self.gpu {
                stream.write(buffer.allocation()?, values)?;
            }
            self.constants.insert(bytes.to_vec(), buffer);
        }
        Ok(self.constants[bytes].address)
    }

    /// See [`Stream::tensor_map`].
    pub fn tensor_map(&self, address: Address, sizes: [usize; 3], box_rows: usize) -> Result<TensorMap> {
        self.gpu.as_ref().map_or(Ok([0; 16]), |(stream, _)| stream.tensor_map(address, sizes, box_rows))
    }

    pub fn push(&mut self, launch: Launch) {
        self.launches.push(launch);
    }

    /// Removes the waiting launches.
    pub fn take(&mut self) -> Vec<Launch> {
        std::mem::take(&mut self.launches)
    }

    /// Compiles what these launches need.
    pub fn prepare<'a>(&self, launches: impl Iterator<Item = &'a Launch> + Clone) -> Result<()> {
        self.gpu()?.1.load(launches).map(drop)
    }

    /// Starts launches at once.
    pub fn start(&self, launches: &[Launch]) -> Result<()> {
        let (stream, functions) = self.gpu()?;
        stream.launch(launches, &functions.load(launches.iter())?)
    }

    pub fn capture(&self, launches: &[Launch]) -> Result<Graph> {
        let (stream, functions) = self.gpu()?;
        stream.capture(launches, functions.load(launches.iter())?, self.memory.clone())
    }

    /// Starts the waiting launches, so that what is done next on the stream follows them.
    fn flush(&mut self) -> Result<&Stream> {
        let launches = self.take();
        self.start(&launches)?;
        self.memory.retain(|allocation| Arc::strong_count(allocation) > 1);
        Ok(self.gpu()?.0)
    }

    pub fn wait(&mut self) -> Result<()> {
        self.flush()?.wait()
    }

    pub fn clear(&mut self, buffer: &Buffer) -> Result<()> {
        self.flush()?.clear(buffer.allocation()?)
    }

    pub fn write<T: Pod>(&mut self, to: &Buffer, values: &[T]) -> Result<()> {
        self.flush()?.write(to.allocation()?, values)
    }

    pub fn read<T: Pod>(&mut self, from: &Buffer, count: usize) -> Result<Vec<T>> {
        self.flush()?.read(from.allocation()?, count)
    }
}
