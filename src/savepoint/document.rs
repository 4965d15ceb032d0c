//! `_metadata` in a form that can be changed and written again. What is not changed keeps its bytes.

use serde::{Deserialize, Serialize};

use super::cursor::{Cursor, Result, fail};
use super::files::{Extent, HeaderExtents, is_absolute};
use super::handles::{Handles, Owner};
use super::output::Output;
use super::{KeyedLayout, Metadata, OperatorId, metadata};

const INLINE: u8 = 1;
const ABSOLUTE_FILE: u8 = 2;
const RELATIVE_FILE: u8 = 6;
const OPERATOR_STATE: u8 = 4;
const MERGED_OPERATOR_STATE: u8 = 17;
const CANONICAL_KEYED_STATE: u8 = 7;
const MOST_KEY_GROUPS: i32 = 1 << 15;
const FULLY_FINISHED: i32 = -1;

pub struct Document {
    version: i32,
    checkpoint_id: i64,
    /// By the identifier of their hook.
    pub master_states: Vec<(String, Vec<u8>)>,
    pub operators: Vec<OperatorEntry>,
    trailer: Vec<u8>,
}

pub struct OperatorEntry {
    version: i32,
    /// Its name and uid, from version 5.
    labels: Vec<u8>,
    pub id: OperatorId,
    pub parallelism: i32,
    pub max_parallelism: i32,
    coordinator: Vec<u8>,
    /// `None` if it has finished.
    subtasks: Option<Vec<Subtask>>,
}

struct Subtask {
    /// Negative, and with nothing after it, if the subtask has finished.
    index: i32,
    /// Of version 2.
    preamble: Vec<u8>,
    operator_state: Handle,
    raw_operator_state: Handle,
    keyed_state: Handle,
    raw_keyed_state: Handle,
    channels: Handle,
}

#[derive(Default)]
struct Handle {
    bytes: Vec<u8>,
    /// The stream that its offsets point into.
    stream: Option<Extent>,
    database_files: Vec<(String, Extent)>,
}

/// One subtask's keyed state, or its operator state. Of a database, the stream is its header.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StateStream {
    pub subtask: i32,
    pub file: String,
    pub start: u64,
    pub length: u64,
    pub first_group: i32,
    /// Of each key group. An empty one has 0.
    pub offsets: Vec<i64>,
    pub states: Vec<ListIndex>,
    pub layout: Option<KeyedLayout>,
    pub files: Vec<DatabaseFile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DatabaseFile {
    name: String,
    stream: StateStream,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ListIndex {
    pub name: String,
    /// Split, union or broadcast, as Flink numbers them.
    pub mode: u8,
    pub offsets: Vec<i64>,
}

impl Document {
    /// With a `directory`, relative paths are made absolute, so that the result can lie anywhere.
    pub fn parse(bytes: &[u8], directory: Option<&str>) -> Result<Self> {
        // It has all the checks.
        Metadata::parse(bytes)?;
        let input = &mut Cursor::new(bytes);
        let (version, checkpoint_id) = (metadata::version(input)?, input.i64()?);
        let mut master_states = Vec::new();
        for _ in 0..input.count("master states", 8)? {
            let start = input.offset();
            let name = metadata::master_state(input)?;
            master_states.push((name, bytes[start..input.offset()].to_vec()));
        }
        let reader = Reader { bytes, version, directory };
        let operators = (0..input.count("operators", 29)?).map(|_| reader.operator(input));
        let operators = operators.collect::<Result<_>>()?;
        Ok(Self { version, checkpoint_id, master_states, operators, trailer: input.rest().into() })
    }

    /// The same `_metadata`, with each absolute path as `rename` gives it.
    pub fn with_paths(bytes: &[u8], rename: impl Fn(&str) -> String) -> Result<Vec<u8>> {
        let headers = Metadata::parse(bytes)?.headers;
        let mut places = Vec::from_iter(headers.into_iter().flat_map(|it| it.absolute_paths));
        places.sort_unstable();
        let (mut out, mut start) = (Output::default(), 0);
        for at in places {
            let mut path = Cursor::new(&bytes[at..]);
            out = out.raw(&bytes[start..at]).utf(&rename(&path.utf()?));
            start = at + path.offset();
        }
        Ok(out.raw(&bytes[start..]).0)
    }

    pub fn write(&self) -> Vec<u8> {
        let head = Output::default().raw(&metadata::FILE_MAGIC).i32(self.version);
        head.i64(self.checkpoint_id)
            .list(&self.master_states, |out, (_, bytes)| out.raw(bytes))
            .list(&self.operators, |out, operator| operator.write(out))
            .raw(&self.trailer)
            .0
    }
}

struct Reader<'a> {
    bytes: &'a [u8],
    version: i32,
    directory: Option<&'a str>,
}

impl<'a> Reader<'a> {
    fn operator(&self, input: &mut Cursor<'a>) -> Result<OperatorEntry> {
        let (start, version) = (input.offset(), self.version);
        let mut saved = metadata::operator(input, version)?;
        let mut head = Cursor::new(&self.bytes[start..input.offset()]);
        if version >= 5 {
            let _name_and_uid = (head.utf()?, head.utf()?);
        }
        let labels = self.bytes[start..start + head.offset()].to_vec();
        let _id_and_parallelisms = head.take(24)?;
        let (id, parallelism, max_parallelism) =
            (saved.id, saved.parallelism, saved.max_parallelism);
        let count = input.i32()?;
        let (headers, files) = (&mut HeaderExtents::default(), &mut Vec::new());
        let mut handles = Handles { input, version, operator: &mut saved, headers, files };
        let subtasks = (0..count).map(|_| self.subtask(&mut handles)).collect::<Result<_>>()?;
        let (coordinator, subtasks) = (head.rest().to_vec(), (count >= 0).then_some(subtasks));
        Ok(OperatorEntry {
            version,
            labels,
            id,
            parallelism,
            max_parallelism,
            coordinator,
            subtasks,
        })
    }

    fn subtask(&self, handles: &mut Handles<'_, 'a>) -> Result<Subtask> {
        let index = handles.input.i32()?;
        let mut part = |read: &dyn Fn(&mut Handles<'_, 'a>) -> Result<()>| {
            let start = handles.input.offset();
            handles.headers.database_files = Some(Vec::new());
            if index >= 0 {
                read(handles)?;
            }
            let relative = std::mem::take(&mut handles.headers.relative_handles);
            let bytes = self.anchored(start, handles.input.offset(), &relative)?;
            let database_files = handles.headers.database_files.take().unwrap_or_default();
            Ok(Handle { bytes, stream: handles.headers.last_stream.take(), database_files })
        };
        Ok(Subtask {
            index,
            preamble: part(&|it| it.preamble())?.bytes,
            operator_state: part(&|it| it.operator_state(Owner::Managed, index))?,
            raw_operator_state: part(&|it| it.operator_state(Owner::Raw, index))?,
            keyed_state: part(&|it| it.keyed(Owner::Managed, 0))?,
            raw_keyed_state: part(&|it| it.keyed(Owner::Raw, 0))?,
            channels: part(&|it| it.channels())?,
        })
    }

    /// The bytes from `start` to `end`, with an absolute handle for the one at each of `relative`.
    fn anchored(&self, mut start: usize, end: usize, relative: &[usize]) -> Result<Vec<u8>> {
        let mut out = Output::default();
        for (directory, &at) in self.directory.into_iter().cycle().zip(relative) {
            let mut handle = Cursor::new(&self.bytes[at..end]);
            let (_tag, path, size) = (handle.u8()?, handle.utf()?, handle.i64()?);
            out = out.raw(&self.bytes[start..at]).u8(ABSOLUTE_FILE).i64(size);
            out = out.utf(&format!("{directory}/{path}"));
            start = at + handle.offset();
        }
        Ok(out.raw(&self.bytes[start..end]).0)
    }
}

impl OperatorEntry {
    pub fn relabel(&mut self, id: OperatorId, uid: Option<&str>, name: &str) {
        self.id = id;
        if self.version >= 5 {
            self.labels = Output::default().utf(name).utf(uid.unwrap_or_default()).0;
        }
    }

    /// `directory` is where this `_metadata` was read.
    pub fn keyed_streams(&self, directory: &str) -> Result<Vec<StateStream>> {
        let mut streams = Vec::new();
        for subtask in self.subtasks.iter().flatten().filter(|it| it.index >= 0) {
            let (handle, index) = (&subtask.keyed_state, subtask.index);
            let input = &mut Cursor::new(&handle.bytes);
            let (layout, first_group, offsets) = match input.u8()? {
                0 => continue,
                CANONICAL_KEYED_STATE => (KeyedLayout::Canonical, input.i32()?, offsets(input)?),
                3 | 12 => (KeyedLayout::Stream, input.i32()?, offsets(input)?),
                5 | 11 => {
                    let _checkpoint_and_backend = (input.i64()?, input.utf()?);
                    let (first, count) = (input.i32()?, input.i32()?);
                    (KeyedLayout::Files, first, vec![0; count.clamp(0, MOST_KEY_GROUPS) as usize])
                }
                _ => return fail(0, "a changelog cannot be rewritten; use a savepoint"),
            };
            let file = |(name, extent): &(String, Extent)| DatabaseFile {
                name: name.clone(),
                stream: located(extent.clone(), index, directory),
            };
            let (layout, files) = (Some(layout), handle.database_files.iter().map(file).collect());
            let stream = handle.located(index, directory);
            streams.push(StateStream { layout, first_group, offsets, files, ..stream });
        }
        Ok(streams)
    }

    pub fn operator_streams(&self, directory: &str) -> Result<Vec<StateStream>> {
        let mut streams = Vec::new();
        for subtask in self.subtasks.iter().flatten().filter(|it| it.index >= 0) {
            let mut input = Cursor::new(&subtask.operator_state.bytes);
            if input.i32()? == 0 || ![OPERATOR_STATE, MERGED_OPERATOR_STATE].contains(&input.u8()?)
            {
                continue;
            }
            let mut states = Vec::new();
            for _ in 0..input.count("operator states", 7)? {
                let (name, mode) = (input.utf()?.into_owned(), input.u8()?);
                states.push(ListIndex { name, mode, offsets: offsets(&mut input)? });
            }
            let stream = subtask.operator_state.located(subtask.index, directory);
            streams.extend((!states.is_empty()).then_some(StateStream { states, ..stream }));
        }
        Ok(streams)
    }

    /// The stream's file lies beside the new `_metadata`.
    pub fn set_keyed_state(&mut self, stream: &StateStream) {
        let handle = Output::default().u8(CANONICAL_KEYED_STATE).i32(stream.first_group);
        let handle = handle.list(&stream.offsets, |out, offset| out.i64(*offset));
        self.subtask(stream.subtask).keyed_state.bytes = relative_file(handle, stream);
    }

    pub fn set_operator_state(&mut self, stream: &StateStream) {
        let handle = relative_file(operator_handle(&stream.states), stream);
        self.subtask(stream.subtask).operator_state.bytes = handle;
    }

    pub(super) fn set_inline_operator_state(&mut self, subtask: i32, list: ListIndex, data: &[u8]) {
        let handle = operator_handle(&[list]).u8(INLINE).utf(&self.handle_name(subtask)).blob(data);
        self.subtask(subtask).operator_state.bytes = handle.0;
    }

    pub(super) fn set_coordinator_state(&mut self, data: &[u8]) {
        self.coordinator = Output::default().u8(INLINE).utf(&self.handle_name(-1)).blob(data).0;
    }

    /// Flink takes two inline handles of one name for the same.
    fn handle_name(&self, subtask: i32) -> String {
        format!("moved-{}-{subtask}", self.id)
    }

    fn subtask(&mut self, index: i32) -> &mut Subtask {
        let subtasks = self.subtasks.get_or_insert_default();
        let at = subtasks.iter().position(|it| it.index == index).unwrap_or_else(|| {
            let zeros = |length| Handle { bytes: vec![0; length], ..Handle::default() };
            subtasks.push(Subtask {
                index,
                preamble: Vec::new(),
                operator_state: zeros(4),
                raw_operator_state: zeros(4),
                keyed_state: zeros(1),
                raw_keyed_state: zeros(1),
                channels: zeros(8),
            });
            subtasks.len() - 1
        });
        &mut subtasks[at]
    }

    fn write(&self, out: Output) -> Output {
        let out = out.raw(&self.labels).raw(&self.id.0).i32(self.parallelism);
        let out = out.i32(self.max_parallelism).raw(&self.coordinator);
        let Some(subtasks) = &self.subtasks else { return out.i32(FULLY_FINISHED) };
        out.list(subtasks, |out, it| {
            let operator_state = [&it.operator_state, &it.raw_operator_state];
            let keyed_state = [&it.keyed_state, &it.raw_keyed_state];
            let handles = operator_state.into_iter().chain(keyed_state).chain([&it.channels]);
            handles.fold(out.i32(it.index).raw(&it.preamble), |out, handle| out.raw(&handle.bytes))
        })
    }
}

impl Handle {
    fn located(&self, subtask: i32, directory: &str) -> StateStream {
        located(self.stream.clone().unwrap_or_default(), subtask, directory)
    }
}

fn located(Extent { file, start, length }: Extent, subtask: i32, directory: &str) -> StateStream {
    let file = file.as_deref().unwrap_or("_metadata");
    let file = if is_absolute(file) { file.to_owned() } else { format!("{directory}/{file}") };
    StateStream { subtask, file, start, length, ..StateStream::default() }
}

fn offsets(input: &mut Cursor) -> Result<Vec<i64>> {
    (0..input.count("offsets", 8)?).map(|_| input.i64()).collect()
}

fn operator_handle(states: &[ListIndex]) -> Output {
    Output::default().i32(1).u8(OPERATOR_STATE).list(states, |out, state| {
        out.utf(&state.name).u8(state.mode).list(&state.offsets, |out, offset| out.i64(*offset))
    })
}

fn relative_file(handle: Output, stream: &StateStream) -> Vec<u8> {
    handle.u8(RELATIVE_FILE).utf(&stream.file).size(stream.length).0
}
