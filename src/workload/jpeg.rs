//! A JPEG that can be salted without being encoded again.
//!
//! Servers key their cache on decoded pixels or on bytes, so only changing pixels defeats both. The
//! file has a restart marker after each row of blocks, which makes the rows independent: a salted
//! copy is a newly encoded first row, followed by the stored bytes of all the others.

use jpeg_encoder::{ColorType, Encoder, SamplingFactor};
use sha2::{Digest, Sha256};

use super::Pixels;

const QUALITY: u8 = 90;
/// The side of a block at 4:2:0 chroma subsampling.
const BLOCK: u16 = 16;
const START_OF_SCAN: u8 = 0xda;
const FIRST_RESTART: [u8; 2] = [0xff, 0xd0];

pub struct Picture {
    header: Vec<u8>,
    first_row: Pixels,
    other_rows: Vec<u8>,
    digest: [u8; 32],
}

impl Picture {
    /// Both sides of `pixels` must be longer than 16.
    pub fn encode(pixels: &Pixels) -> Self {
        let file = encode(&pixels.rgb, pixels.width, pixels.height);
        let (header, scan) = split_at_scan(&file);
        // Inside a scan, 0xff is followed by a zero unless it starts a marker.
        let first_row_end =
            scan.windows(2).position(|pair| pair == FIRST_RESTART).expect("there is a second row");
        let rgb = pixels.rgb[..usize::from(pixels.width) * usize::from(BLOCK) * 3].to_vec();
        Self {
            header: header.to_vec(),
            first_row: Pixels { width: pixels.width, height: BLOCK, rgb },
            other_rows: scan[first_row_end..].to_vec(),
            digest: Sha256::new()
                .chain_update(pixels.width.to_be_bytes())
                .chain_update(&pixels.rgb)
                .finalize()
                .into(),
        }
    }

    /// Of the source pixels.
    pub fn digest(&self) -> [u8; 32] {
        self.digest
    }

    /// The file with the salt's 64 bits as its top-left 8×8 pixels. Black and white survive
    /// compression on any background, where a slight change of shade may be rounded away.
    pub fn salted(&self, salt: u64) -> Vec<u8> {
        let Pixels { width, height, ref rgb } = self.first_row;
        let mut rgb = rgb.clone();
        for bit in 0..64 {
            let pixel = (bit / 8 * usize::from(width) + bit % 8) * 3;
            rgb[pixel..pixel + 3].fill(if salt >> bit & 1 == 1 { 255 } else { 0 });
        }
        let file = encode(&rgb, width, height);
        let without_end_marker = &file[..file.len() - 2];
        [&self.header, split_at_scan(without_end_marker).1, &self.other_rows].concat()
    }
}

fn encode(rgb: &[u8], width: u16, height: u16) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, QUALITY);
    encoder.set_sampling_factor(SamplingFactor::R_4_2_0);
    encoder.set_restart_interval(width.div_ceil(BLOCK));
    encoder.encode(rgb, width, height, ColorType::Rgb).expect("the buffer matches its sides");
    file
}

/// Splits a file from [`encode`] into its header segments and its coded pixels.
fn split_at_scan(file: &[u8]) -> (&[u8], &[u8]) {
    let mut offset = 2;
    loop {
        let marker = file[offset + 1];
        offset += 2 + usize::from(u16::from_be_bytes([file[offset + 2], file[offset + 3]]));
        if marker == START_OF_SCAN {
            return file.split_at(offset);
        }
    }
}
