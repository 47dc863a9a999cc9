//! Stamps: the exact offsets of a commit, in its summary or in its manifest list's header.

use serde::Deserialize;

use crate::cache::Weigh;
use crate::call::{Call, FILES_PER_BATCH};
use crate::ports::Read;
use crate::table::manifest_list::ManifestList;
use crate::table::metadata::Snapshot;
use crate::{Error, Offsets, Result};

pub const SUMMARY_KEY: &str = "icestream.offsets";
const HEADER_VERSION: u64 = 1;

/// What the writer role leaves. A list does not say which checkpoint it is for, so it may have several stamps.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Header {
    stamps: Vec<Candidate>,
    doubt: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Candidate {
    job_id: String,
    checkpoint_id: u64,
    offsets: Offsets,
}

impl Weigh for Header {
    fn bytes(&self) -> usize {
        self.stamps.iter().map(|stamp| 256 + 32 * stamp.offsets.iter().count()).sum()
    }
}

impl Header {
    fn parse(manifest_list: &[u8]) -> Result<Self> {
        let Some(text) = ManifestList::stamps(manifest_list)? else { return Ok(Self::default()) };
        let json: serde_json::Value = serde_json::from_str(text)?;
        if json["version"] != HEADER_VERSION {
            let doubt = format!(
                "it writes stamps of version {}, so this reader needs a newer release",
                json["version"]
            );
            return Ok(Self { stamps: Vec::new(), doubt: Some(doubt) });
        }
        Ok(serde_json::from_value(json)?)
    }

    fn stamp_of(&self, snapshot: &Snapshot) -> Option<&Offsets> {
        let (job, checkpoint) =
            (snapshot.summary.get("flink.job-id")?, snapshot.count("flink.max-committed-checkpoint-id")?);
        self.stamps
            .iter()
            .find(|stamp| stamp.job_id == *job && stamp.checkpoint_id == checkpoint)
            .map(|stamp| &stamp.offsets)
    }
}

pub struct Search {
    pub stamp: Option<Offsets>,
    /// The writer role names each topic that the job reads, even one that it has no offset in yet.
    pub names_every_topic: bool,
    /// How many snapshots are newer than the stamp: all of them if there is none.
    pub snapshots_after: usize,
    /// The writer role's newest reason for leaving one of those unstamped.
    pub doubt: Option<String>,
}

/// `snapshots` are newest first.
pub fn nearest(call: Call<'_>, snapshots: &[&Snapshot]) -> Result<Search> {
    let in_summary = snapshots.iter().position(|snapshot| snapshot.summary.contains_key(SUMMARY_KEY));
    let newer = snapshots.iter().enumerate().take(in_summary.unwrap_or(snapshots.len()));
    let by_flink = newer.filter(|(_, snapshot)| snapshot.summary.contains_key("flink.job-id"));
    let lists: Vec<(usize, &String)> =
        by_flink.filter_map(|(at, snapshot)| Some((at, snapshot.manifest_list.as_ref()?))).collect();

    // The stamp is usually on the head, so the batches start small.
    let (mut rest, mut batch_size, mut doubt) = (&lists[..], 1, None);
    while let Some(batch) = rest.split_off(..batch_size.min(rest.len())).filter(|batch| !batch.is_empty()) {
        let headers = call.read_cached(
            batch,
            |(_, path)| (path, Read::whole(path, None)),
            |_, bytes| Header::parse(bytes),
        )?;
        for ((at, _), header) in batch.iter().zip(headers) {
            if let Some(stamp) = header.stamp_of(snapshots[*at]) {
                return Ok(Search {
                    stamp: Some(stamp.clone()),
                    names_every_topic: true,
                    snapshots_after: *at,
                    doubt,
                });
            }
            doubt = doubt.or_else(|| header.doubt.clone());
        }
        batch_size = (batch_size * 8).min(FILES_PER_BATCH);
    }

    let parse = |snapshot: &Snapshot| {
        let (id, text) = (snapshot.snapshot_id, &snapshot.summary[SUMMARY_KEY]);
        text.parse()
            .map_err(|error: Error| error.context(format_args!("snapshot {id} has {SUMMARY_KEY}='{text}'")))
    };
    let stamp = in_summary.map(|at| parse(snapshots[at])).transpose()?;
    Ok(Search {
        stamp,
        names_every_topic: false,
        snapshots_after: in_summary.unwrap_or(snapshots.len()),
        doubt,
    })
}
