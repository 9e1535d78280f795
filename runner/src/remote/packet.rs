//! Packets on a byte stream: SLIP framing around a tag, a code, a payload and a CRC-32.

const END: u8 = 0xc0;
const ESCAPE: u8 = 0xdb;
const ESCAPED_END: u8 = 0xdc;
const ESCAPED_ESCAPE: u8 = 0xdd;

/// What a packet adds to its payload, before escaping.
pub(super) const OVERHEAD: usize = 9;

pub(super) struct Packet {
    /// A reply repeats its request's.
    pub tag: u32,
    /// A command, or a status with the high bit set.
    pub code: u8,
    pub payload: Vec<u8>,
}

/// The leading `END` closes whatever noise came before.
pub(super) fn encode(tag: u32, code: u8, payload: &[u8]) -> Vec<u8> {
    let mut plain = [&tag.to_le_bytes()[..], &[code], payload].concat();
    plain.extend(crc32fast::hash(&plain).to_le_bytes());
    let mut wire = Vec::with_capacity(plain.len() + plain.len() / 16 + 8);
    wire.push(END);
    for byte in plain {
        match byte {
            END => wire.extend([ESCAPE, ESCAPED_END]),
            ESCAPE => wire.extend([ESCAPE, ESCAPED_ESCAPE]),
            _ => wire.push(byte),
        }
    }
    wire.push(END);
    wire
}

/// Finds the sound packets in a stream.
#[derive(Default)]
pub(super) struct Decoder {
    partial: Vec<u8>,
    escaped: bool,
}

impl Decoder {
    /// Drops packets whose payload passes `limit`, so that endless noise takes no memory.
    pub(super) fn feed(&mut self, bytes: &[u8], limit: usize) -> Vec<Packet> {
        let mut packets = Vec::new();
        for &byte in bytes {
            let escaped = std::mem::replace(&mut self.escaped, byte == ESCAPE);
            match byte {
                END => packets.extend(parse(&std::mem::take(&mut self.partial))),
                ESCAPE => {}
                _ if self.partial.len() >= limit + OVERHEAD => {}
                ESCAPED_END if escaped => self.partial.push(END),
                ESCAPED_ESCAPE if escaped => self.partial.push(ESCAPE),
                _ => self.partial.push(byte),
            }
        }
        packets
    }
}

fn parse(plain: &[u8]) -> Option<Packet> {
    let (body, checksum) = plain.split_last_chunk()?;
    let (tag, rest) = body.split_first_chunk()?;
    let (&code, payload) = rest.split_first()?;
    (crc32fast::hash(body) == u32::from_le_bytes(*checksum)).then(|| Packet {
        tag: u32::from_le_bytes(*tag),
        code,
        payload: payload.to_vec(),
    })
}
