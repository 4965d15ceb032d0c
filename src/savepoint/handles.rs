//! The state handles of a subtask. Each is added to its operator's totals as it is read.

use std::ops::Range;
use std::sync::Arc;

use super::connectors::{List, ListStream};
use super::cursor::{Cursor, Result, fail};
use super::files::{Extent, HeaderExtents, SizeRule, StateFile};
use super::sample::{Layout, Stream};
use super::{KeyedLayout, SavedOperator, SavedState, StateKind};

pub(super) struct Handles<'r, 'a> {
    pub input: &'r mut Cursor<'a>,
    pub version: i32,
    pub operator: &'r mut SavedOperator,
    pub headers: &'r mut HeaderExtents,
    pub files: &'r mut Vec<StateFile>,
}

/// Managed state starts with a header. Raw state is whatever the operator wrote.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Owner {
    Managed,
    Raw,
}

/// Of the offsets into a stream, the two that tell something.
#[derive(Default)]
struct Offsets {
    /// Where the header ends. Empty key groups have 0 or -1, which do not count.
    lowest: Option<u64>,
    highest: u64,
}

impl<'a> Handles<'_, 'a> {
    pub fn subtask(&mut self, index: i32) -> Result<()> {
        self.preamble()?;
        self.operator_state(Owner::Managed, index)?;
        self.operator_state(Owner::Raw, index)?;
        self.keyed(Owner::Managed, 0)?;
        self.keyed(Owner::Raw, 0)?;
        self.channels()
    }

    pub fn preamble(&mut self) -> Result<()> {
        if self.version == 2 {
            let _duration = self.input.i64()?;
            let at = self.input.offset();
            if self.input.i32()? != 0 {
                return fail(at, "state from before Flink 1.2, which no current Flink restores");
            }
        }
        Ok(())
    }

    pub fn channels(&mut self) -> Result<()> {
        if self.version >= 3 {
            for _inputs_then_outputs in 0..2 {
                for _ in 0..self.input.count("channel state handles", 13)? {
                    self.channel()?;
                }
            }
        }
        Ok(())
    }

    fn add_state(&mut self, bytes: u64) {
        self.operator.has_state = true;
        self.operator.state_bytes = self.operator.state_bytes.saturating_add(bytes);
    }

    pub fn operator_state(&mut self, owner: Owner, subtask: i32) -> Result<()> {
        if self.input.i32()? == 0 {
            return Ok(());
        }
        let at = self.input.offset();
        let merged = match self.input.u8()? {
            0 => return Ok(()),
            4 => false,
            17 => true,
            tag => return fail(at, format!("unknown operator state handle type {tag}")),
        };
        let (mut offsets, mut states) = (Offsets::default(), Vec::new());
        let index_start = self.input.offset();
        for _ in 0..self.input.count("operator states", 7)? {
            let name = self.input.utf()?;
            let kind = match self.input.u8()? {
                0 => StateKind::OperatorList,
                1 => StateKind::OperatorUnion,
                2 => StateKind::Broadcast,
                mode => {
                    return fail(self.input.offset() - 1, format!("unknown state mode {mode}"));
                }
            };
            states.push((List::named(&name), self.offsets(&mut offsets)?));
            if owner == Owner::Managed && !self.operator.operator_states.contains_key(&*name) {
                let state = SavedState { kind, asynchronous: false, value_serializer: None };
                self.operator.operator_states.insert(name.into_owned(), state);
            }
        }
        let index = index_start..self.input.offset();
        if merged {
            let _task_owned_directory = self.input.utf()?;
            let _shared_directory = self.input.utf()?;
            let _empty = self.input.bool()?;
        }
        let (header, stream) = self.indexed_stream(&offsets)?;
        if owner == Owner::Managed && header.length > 0 {
            self.headers.operator.push(header.clone());
            if offsets.lowest.is_some() {
                self.headers.streams.push(Stream::Lists { header, data: stream.clone(), index });
            }
        }
        if owner == Owner::Managed && states.iter().any(|(list, _)| list.is_some()) {
            self.headers.lists.push(ListStream::new(subtask, stream, &states));
        }
        Ok(())
    }

    pub fn keyed(&mut self, owner: Owner, depth: usize) -> Result<()> {
        let depth = self.input.deeper(depth)?;
        let at = self.input.offset();
        let tag = self.input.u8()?;
        match tag {
            0 => return Ok(()),
            3 | 7 | 12 => self.key_groups(tag, owner)?,
            5 | 11 => self.database_files(tag, owner)?,
            8 | 14 => self.changelog(tag, owner, depth)?,
            9 => self.inline_changes()?,
            10 | 13 => self.change_files(tag)?,
            _ => return fail(at, format!("unknown keyed state handle type {tag}")),
        }
        self.operator.has_state = true;
        self.operator.has_raw_keyed_state |= owner == Owner::Raw;
        Ok(())
    }

    fn keyed_header(&mut self, owner: Owner, layout: KeyedLayout, header: Extent) {
        if owner == Owner::Managed {
            self.operator.keyed_layout = Some(layout);
            self.headers.keyed.push(header);
        }
    }

    fn key_groups(&mut self, tag: u8, owner: Owner) -> Result<()> {
        let index_start = self.input.offset();
        let _first_key_group = self.input.i32()?;
        let mut offsets = Offsets::default();
        self.offsets(&mut offsets)?;
        let index = index_start..self.input.offset();
        let (header, data) = self.indexed_stream(&offsets)?;
        if tag == 12 {
            let _handle_id = self.input.utf()?;
        }
        let layout = if tag == 7 { KeyedLayout::Canonical } else { KeyedLayout::Stream };
        self.keyed_header(owner, layout, header.clone());
        let layout = match (owner, layout) {
            (Owner::Raw, _) => Layout::Timers,
            (_, KeyedLayout::Canonical) => Layout::Keyed,
            _ => Layout::Heap,
        };
        self.headers.streams.push(Stream::KeyGroups { layout, header, data, index });
        Ok(())
    }

    fn database_files(&mut self, tag: u8, owner: Owner) -> Result<()> {
        let _checkpoint_id = self.input.i64()?;
        let _backend_id = self.input.utf()?;
        let key_groups = self.key_group_range()?;
        if tag == 11 {
            let _uploaded_bytes = self.input.i64()?;
        }
        let header = self.stream(SizeRule::Exact, 0)?;
        self.add_state(header.length);
        self.keyed_header(owner, KeyedLayout::Files, header.clone());
        let mut files = Vec::new();
        for _shared_then_private in 0..2 {
            for _ in 0..self.input.count("database files", 3)? {
                let local_name = self.input.utf()?;
                let file = self.stream(SizeRule::Exact, 0)?;
                self.add_state(file.length);
                if let Some(all) = &mut self.headers.database_files {
                    all.push((local_name.to_string(), file.clone()));
                }
                files.extend(local_name.ends_with(".sst").then_some(file));
            }
        }
        self.headers.last_stream = Some(header.clone());
        self.headers.streams.push(Stream::Tables { header, key_groups, files });
        if tag == 11 {
            let _handle_id = self.input.utf()?;
        }
        Ok(())
    }

    fn changelog(&mut self, tag: u8, owner: Owner, depth: usize) -> Result<()> {
        self.key_group_range()?;
        let _uploaded_bytes = self.input.i64()?;
        for _base_then_changes in 0..2 {
            for _ in 0..self.input.count("changelog handles", 1)? {
                self.keyed(owner, depth)?;
            }
        }
        let _materialization_id = self.input.i64()?;
        if tag == 14 {
            let _checkpoint_id = self.input.i64()?;
        }
        let _handle_id = self.input.utf()?;
        Ok(())
    }

    fn inline_changes(&mut self) -> Result<()> {
        self.key_group_range()?;
        let _sequence_numbers = (self.input.i64()?, self.input.i64()?);
        for _ in 0..self.input.count("state changes", 8)? {
            let _key_group = self.input.i32()?;
            let change = self.input.blob()?;
            self.add_state(change.len() as u64);
            self.headers.has_changes = true;
        }
        let _handle_id = self.input.utf()?;
        Ok(())
    }

    fn change_files(&mut self, tag: u8) -> Result<()> {
        self.key_group_range()?;
        for _ in 0..self.input.count("changelog files", 9)? {
            let _offset = self.input.i64()?;
            self.stream(SizeRule::NotEmpty, 0)?;
            self.headers.has_changes = true;
        }
        let bytes = self.input.size("the size of a changelog")?;
        self.add_state(bytes);
        let _uploaded_bytes = self.input.i64()?;
        let _handle_id = self.input.utf()?;
        if tag == 13 {
            let _storage_name = self.input.utf()?;
        }
        Ok(())
    }

    fn channel(&mut self) -> Result<()> {
        let at = self.input.offset();
        let merged = self.version >= 6
            && match self.input.u8()? {
                1 | 2 => false,
                3 | 4 => true,
                tag => return fail(at, format!("unknown channel state handle type {tag}")),
            };
        let _subtask = self.input.i32()?;
        if !merged {
            let _gate_and_channel = (self.input.i32()?, self.input.i32()?);
            self.offsets(&mut Offsets::default())?;
        }
        // Many channels share one stream, so each counts with its own size.
        let bytes = self.input.size("the size of channel state")?;
        self.stream(SizeRule::Exact, 0)?;
        if merged {
            let _channels = self.input.blob()?;
        }
        self.add_state(bytes);
        self.operator.has_channel_state = true;
        Ok(())
    }

    fn key_group_range(&mut self) -> Result<Range<i32>> {
        let first = self.input.i32()?;
        Ok(first..first.saturating_add(self.input.i32()?))
    }

    fn offsets(&mut self, seen: &mut Offsets) -> Result<&'a [[u8; 8]]> {
        let count = self.input.count("offsets", 8)?;
        let (all, _) = self.input.take(8 * count)?.as_chunks();
        for offset in all {
            if let Ok(offset @ 1..) = u64::try_from(i64::from_be_bytes(*offset)) {
                seen.lowest = Some(seen.lowest.map_or(offset, |lowest| lowest.min(offset)));
                seen.highest = seen.highest.max(offset);
            }
        }
        Ok(all)
    }

    /// Reads the stream that `offsets` point into. Returns the part before them, and the whole.
    fn indexed_stream(&mut self, offsets: &Offsets) -> Result<(Extent, Extent)> {
        let at = self.input.offset();
        let stream = self.stream(SizeRule::Exact, 0)?;
        let (highest, length) = (offsets.highest, stream.length);
        if highest > length {
            return fail(at, format!("state starts at byte {highest} of a {length}-byte stream"));
        }
        self.add_state(length);
        self.headers.last_stream = Some(stream.clone());
        Ok((Extent { length: offsets.lowest.unwrap_or(length), ..stream.clone() }, stream))
    }

    fn stream(&mut self, rule: SizeRule, depth: usize) -> Result<Extent> {
        let at = self.input.offset();
        let (path, start, length, rule) = match self.input.u8()? {
            0 | 16 => return Ok(Extent::default()),
            1 => {
                let _name = self.input.utf()?;
                let length = self.input.blob()?.len() as u64;
                let start = self.input.offset() as u64 - length;
                return Ok(Extent { file: None, start, length });
            }
            2 => {
                let length = self.input.size("the size of a file")?;
                self.headers.absolute_paths.push(self.input.offset());
                (self.input.utf()?, 0, length, rule)
            }
            3 => {
                let _first_key_group = self.input.i32()?;
                self.offsets(&mut Offsets::default())?;
                return self.stream(rule, self.input.deeper(depth)?);
            }
            6 => {
                self.headers.relative_handles.push(at);
                (self.input.utf()?, 0, self.input.size("the size of a file")?, rule)
            }
            15 => {
                let start = self.input.size("the start of a slice")?;
                let length = self.input.size("the size of a slice")?;
                let _scope = self.input.i32()?;
                self.headers.absolute_paths.push(self.input.offset());
                let path = self.input.utf()?;
                let _logical_id = self.input.utf()?;
                (path, start, length, rule.max(SizeRule::AtLeast))
            }
            tag => return fail(at, format!("unknown stream handle type {tag}")),
        };
        if path.is_empty() {
            return fail(at, "a state file has an empty path");
        }
        let path = Arc::<str>::from(&*path);
        self.files.push(StateFile { path: path.clone(), bytes: start + length, rule });
        Ok(Extent { file: Some(path), start, length })
    }
}
