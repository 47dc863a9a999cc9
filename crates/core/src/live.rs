//! The one function behind every door: real metadata in, live metadata out, and the bytes of what that names.

use bytes::Bytes;

use crate::cache::Cache;
use crate::call::{Call, Shared};
use crate::config::DeleteFormat;
use crate::path::{self, Inputs, VirtualPath};
use crate::ports::{Ports, Storage};
use crate::table::metadata::Metadata;
use crate::tail::equality_deletes::EqualityDeletes;
use crate::view::load::{Loaded, load};
use crate::view::plan::Plan;
use crate::{Config, Error, Offsets, Result, encode, tail};

/// A process needs one for each distinct set of catalog properties. It holds the cache.
pub struct IceStream {
    shared: Shared,
}

/// A table as of one cut.
#[derive(Clone, Debug)]
pub struct LiveView {
    /// The virtual path of `metadata`.
    pub location: String,
    /// Table metadata as plain JSON.
    pub metadata: Bytes,
    /// Whether the table has a topic.
    pub bound: bool,
    pub watermark: Offsets,
    pub cut: Offsets,
    /// Whether the tail is missing, as `icestream.on-unavailable=committed` allows.
    pub left_out: bool,
    /// The real head.
    pub snapshot_id: Option<i64>,
}

impl IceStream {
    pub fn new(config: Config, ports: Ports) -> Self {
        let cache = Cache::new(config.cache_bytes, ports.key_secret);
        Self { shared: Shared { config, ports, cache } }
    }

    /// Takes a cut. `metadata` is the bytes of the real file at `location`.
    /// `None` means that they describe an Iceberg view, which is served as it is.
    pub fn load(&self, storage: &dyn Storage, location: &str, metadata: &[u8]) -> Result<Option<LiveView>> {
        let call = self.call(storage);
        let Some(metadata) = Metadata::of(call, location, metadata)? else { return Ok(None) };
        live_view(call, &metadata).map(Some).map_err(|error| in_table(error, &metadata.location))
    }

    /// The bytes of a virtual file, the same in every process.
    pub fn open(&self, storage: &dyn Storage, path: &str) -> Result<Bytes> {
        let parsed = VirtualPath::parse(path);
        let parsed =
            parsed.map_err(|error| error.context(format_args!("Cannot open {}", path::shorten(path))))?;
        open(self.call(storage), parsed)
            .map_err(|error| in_table(error, path::split(path).unwrap_or_default().0))
    }

    /// How much of `icestream.cache-bytes` is in use.
    pub fn cache_bytes(&self) -> u64 {
        self.shared.cache.bytes()
    }

    pub(crate) fn call<'a>(&'a self, storage: &'a dyn Storage) -> Call<'a> {
        Call { shared: &self.shared, storage }
    }
}

pub(crate) fn in_table(error: Error, location: &str) -> Error {
    error.context(format_args!("Cannot read the table at {location} live"))
}

fn live_view(call: Call<'_>, metadata: &Metadata) -> Result<LiveView> {
    let Loaded { inputs, bound, adds_snapshot } = load(call, metadata)?;
    let path = match adds_snapshot {
        true => VirtualPath::Metadata(inputs.clone()),
        false => VirtualPath::UnchangedMetadata(metadata.file.clone()),
    };
    Ok(LiveView {
        location: path.under(&metadata.location)?,
        metadata: encode::metadata::write(metadata, adds_snapshot.then_some(&inputs))?,
        bound,
        left_out: inputs.left_out.is_some(),
        watermark: inputs.watermark,
        cut: inputs.cut,
        snapshot_id: metadata.head().map(|head| head.snapshot_id),
    })
}

fn open(call: Call<'_>, path: VirtualPath) -> Result<Bytes> {
    let changed = |inputs: &Inputs| {
        tail::changed(format_args!("the offsets from {} to {}", inputs.watermark, inputs.cut))
    };
    match path {
        VirtualPath::UnchangedMetadata(file) => {
            encode::metadata::write(&*Metadata::named(call, &file)?, None)
        }
        VirtualPath::Metadata(inputs) => {
            encode::metadata::write(&*Metadata::named(call, &inputs.metadata)?, Some(&inputs))
        }
        VirtualPath::ManifestList(inputs) => Ok(Plan::of(call, &inputs)?.manifest_list.clone()),
        VirtualPath::Manifest { inputs, hash } => {
            let plan = Plan::of(call, &inputs)?;
            let found = plan.manifests.iter().find(|(made, _)| *made == hash);
            found.map(|(_, bytes)| bytes.clone()).ok_or_else(|| changed(&inputs))
        }
        VirtualPath::Tail(file) => tail::open(call, &file),
        VirtualPath::Vector(positions) => Ok(encode::positions::vector(&positions)?.0),
        VirtualPath::PositionDeletes(positions) => Ok(encode::positions::parquet(&positions)?.0),
        VirtualPath::Reference { format, stored, further } => {
            let positions = stored.with(call, further)?;
            match format {
                DeleteFormat::Vector => open(call, VirtualPath::Vector(positions)),
                DeleteFormat::Position => open(call, VirtualPath::PositionDeletes(positions)),
            }
        }
        VirtualPath::EqualityDeletes { inputs, hash } => {
            let deletes = EqualityDeletes::of(call, &*Metadata::named(call, &inputs.metadata)?, &inputs)?;
            let found = deletes.files.iter().find(|(_, _, made)| made.hash == hash);
            found.map(|(_, bytes, _)| bytes.clone()).ok_or_else(|| changed(&inputs))
        }
    }
}
