//! A pack and its index, both in version 2 of their formats (see gitformat-pack).
//!
//! A long candidate holds hundreds of versions of the same tree. Each is stored as a delta
//! against the last, which costs no search and spares compressing them all.

use std::cell::RefCell;
use std::io::{self, Write};

use gix::ObjectId;
use gix::objs::Kind;
use gix::odb::pack::data::entry::Header;
use gix::zlib::Compression;
use gix::zlib::stream::deflate;

use super::SHA1;
use super::batch::Pending;

/// Git's own default. Reading an object replays its whole chain.
const MAX_CHAIN: u32 = 50;
/// One instruction copies at most this much.
const MAX_COPY: usize = 0xffff;
const MAX_INSERT: usize = 0x7f;
/// Compressing less than this saves next to nothing, and takes ten times as long as storing it.
const MIN_COMPRESSED: usize = 512;

pub struct Encoded {
    pub name: ObjectId,
    pub pack: Vec<u8>,
    pub index: Vec<u8>,
}

struct Placed {
    id: ObjectId,
    offset: u32,
    crc: u32,
    chain: u32,
}

/// Lets one compressor, which is costly to make, append to a buffer that is also written directly.
struct Append<'a>(&'a RefCell<Vec<u8>>);

impl Write for Append<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn encode(objects: &[Pending]) -> io::Result<Encoded> {
    let pack = RefCell::new([*b"PACK", 2u32.to_be_bytes(), (objects.len() as u32).to_be_bytes()].concat());
    let mut compressing = deflate::Write::new(Append(&pack), Compression::BEST_SPEED);
    let mut storing = deflate::Write::new(Append(&pack), Compression::NONE);
    let mut placed: Vec<Placed> = Vec::with_capacity(objects.len());
    for object in objects {
        let start = pack.borrow().len();
        // Larger offsets need a further table in the index. A batch is flushed long before.
        let offset = i32::try_from(start).map_err(io::Error::other)? as u32;
        let base = object.like.filter(|&base| objects[base].kind == object.kind && placed[base].chain < MAX_CHAIN);
        let delta = base.map(|base| delta(&objects[base].data, &object.data));
        let header = match (base, object.kind) {
            (Some(base), _) => Header::OfsDelta { base_distance: (offset - placed[base].offset).into() },
            (None, Kind::Blob) => Header::Blob,
            (None, Kind::Tree) => Header::Tree,
            (None, Kind::Commit) => Header::Commit,
            (None, Kind::Tag) => Header::Tag,
        };
        let data = delta.as_ref().unwrap_or(&object.data);
        header.write_to(data.len() as u64, &mut Append(&pack))?;
        let zlib = if data.len() < MIN_COMPRESSED { &mut storing } else { &mut compressing };
        zlib.write_all(data)?;
        zlib.flush()?;
        zlib.reset();
        let crc = crc32fast::hash(&pack.borrow()[start..]);
        placed.push(Placed { id: object.id, offset, crc, chain: base.map_or(0, |base| placed[base].chain + 1) });
    }
    let mut pack = pack.take();
    let name = append_checksum(&mut pack)?;
    Ok(Encoded { name, pack, index: index(placed, name)? })
}

fn index(mut placed: Vec<Placed>, pack: ObjectId) -> io::Result<Vec<u8>> {
    placed.sort_unstable_by_key(|object| object.id);
    let mut index = [*b"\xfftOc", 2u32.to_be_bytes()].concat();
    let up_to = |byte| placed.partition_point(|object| object.id.first_byte() <= byte) as u32;
    index.extend((0..=u8::MAX).flat_map(|byte| up_to(byte).to_be_bytes()));
    index.extend(placed.iter().flat_map(|object| object.id.as_slice()));
    index.extend(placed.iter().flat_map(|object| object.crc.to_be_bytes()));
    index.extend(placed.iter().flat_map(|object| object.offset.to_be_bytes()));
    index.extend(pack.as_slice());
    append_checksum(&mut index)?;
    Ok(index)
}

fn append_checksum(bytes: &mut Vec<u8>) -> io::Result<ObjectId> {
    let mut hasher = gix::hash::hasher(SHA1);
    hasher.update(bytes);
    let checksum = hasher.try_finalize().map_err(io::Error::other)?;
    bytes.extend(checksum.as_slice());
    Ok(checksum)
}

/// Copies what the two share at their start and end, and spells out what lies between.
fn delta(old: &[u8], new: &[u8]) -> Vec<u8> {
    let head = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let tail = old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(|(a, b)| a == b).count();
    let mut delta = Vec::new();
    for mut size in [old.len(), new.len()] {
        while size >= 0x80 {
            delta.push(size as u8 | 0x80);
            size >>= 7;
        }
        delta.push(size as u8);
    }
    copy(&mut delta, 0, head);
    for chunk in new[head..new.len() - tail].chunks(MAX_INSERT) {
        delta.push(chunk.len() as u8);
        delta.extend(chunk);
    }
    copy(&mut delta, old.len() - tail, old.len());
    delta
}

fn copy(delta: &mut Vec<u8>, start: usize, end: usize) {
    const WITH_FOUR_BYTE_OFFSET_AND_TWO_BYTE_SIZE: u8 = 0b1011_1111;
    for offset in (start..end).step_by(MAX_COPY) {
        delta.push(WITH_FOUR_BYTE_OFFSET_AND_TWO_BYTE_SIZE);
        delta.extend((offset as u32).to_le_bytes());
        delta.extend(((end - offset).min(MAX_COPY) as u16).to_le_bytes());
    }
}
