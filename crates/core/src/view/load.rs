//! Step 1: fixes every input of the view. Engines do this several times a query, so by default it decodes nothing.

use super::cut::Cut;
use crate::binding::Format;
use crate::call::Call;
use crate::config::{DeleteFormat, OnUnavailable};
use crate::path::{Inputs, TailInputs};
use crate::table::manifest_list::ManifestList;
use crate::table::metadata::Metadata;
use crate::tail::Tail;
use crate::tail::recipe::{Bound, Leaf};
use crate::view::tail_length;
use crate::watermark::{Evidence, history};
use crate::{Error, ErrorKind, Offsets, Result, binding, deletes, index};

pub struct Loaded {
    pub inputs: Inputs,
    pub bound: bool,
    pub adds_snapshot: bool,
}

pub fn load(call: Call<'_>, metadata: &Metadata) -> Result<Loaded> {
    let config = &call.shared.config;
    let mut inputs = Inputs {
        metadata: metadata.file.clone(),
        delete_format: if metadata.format_version == 3 { DeleteFormat::Vector } else { config.delete_format },
        budgets: config.budgets,
        watermark: Offsets::default(),
        cut: Offsets::default(),
        tail: None,
        left_out: None,
        index: None,
    };
    let bound = Bound::of(call, metadata)?;
    if let Some(bound) = &*bound {
        add_tail(call, metadata, bound, &mut inputs)?;
        if let Some(outage) = registry_outage(call, metadata, bound, &inputs) {
            leave_tail_out(metadata, &mut inputs, &outage);
        }
    }
    let pending = deletes::are_pending(call, metadata, inputs.delete_format)?;
    let adds_snapshot = pending || inputs.tail.is_some() || inputs.left_out.is_some();
    if call.shared.ports.index.is_some()
        && (pending || (inputs.tail.is_some() && binding::indexes_keys(&metadata.properties)?))
    {
        inputs.index = index::read::choose(call, metadata);
    }
    Ok(Loaded { inputs, bound: bound.is_some(), adds_snapshot })
}

fn add_tail(call: Call<'_>, metadata: &Metadata, bound: &Bound, inputs: &mut Inputs) -> Result<()> {
    let config = &call.shared.config;
    let evidence = Evidence::of(call, metadata, &bound.binding)?;
    let (watermark, missed) = match Cut::take(call, metadata, &bound.binding, &evidence) {
        Err(error) if error.kind() == ErrorKind::Unavailable => (evidence.offsets.clone(), error),
        Err(error) => return Err(error),
        Ok(Cut { watermark, cut, epoch }) => {
            let length = tail_length(&watermark, &cut);
            if length <= config.max_tail_records {
                inputs.tail = (length > 0)
                    .then(|| sink_spec_id(call, metadata, bound))
                    .transpose()?
                    .map(|spec_id| TailInputs { spec_id, epoch });
                (inputs.watermark, inputs.cut) = (watermark, cut);
                return Ok(());
            }
            let message = format!(
                "its tail, from {watermark} to {cut}, has {length} offsets, and icestream.max-tail-records is {}. \
                 Check that the sink is committing, raise the limit, or set icestream.on-unavailable=committed",
                config.max_tail_records
            );
            (watermark, Error::new(ErrorKind::Tail, message))
        }
    };
    if config.on_unavailable == OnUnavailable::Fail {
        return Err(missed);
    }
    inputs.watermark = watermark;
    leave_tail_out(metadata, inputs, &missed);
    Ok(())
}

/// Only decoding shows which schemas a tail needs, and the plan can no longer leave it out. So where the user
/// allows that, the tail is decoded now. The plan finds it in the cache, or meets any other error again.
fn registry_outage(call: Call<'_>, metadata: &Metadata, bound: &Bound, inputs: &Inputs) -> Option<Error> {
    let mut formats = bound.binding.key_format.into_iter().chain([bound.binding.format]);
    if call.shared.config.on_unavailable == OnUnavailable::Fail || !formats.any(Format::is_avro) {
        return None;
    }
    call.cache().use_whole_budget();
    Tail::of(call, metadata, inputs).err().filter(|error| error.kind() == ErrorKind::Unavailable)
}

fn leave_tail_out(metadata: &Metadata, inputs: &mut Inputs, why: &Error) {
    log::warn!("Reading only the committed rows of {}: {why}", metadata.location);
    (inputs.cut, inputs.tail, inputs.left_out) = (inputs.watermark.clone(), None, Some(why.to_string()));
}

/// A running job keeps the spec that it started with, so its newest file tells which that is.
pub fn sink_spec_id(call: Call<'_>, metadata: &Metadata, bound: &Bound) -> Result<i32> {
    let newest = metadata
        .ancestry()
        .find(|snapshot| history::is_sink_commit(snapshot) && history::added_files(snapshot));
    let Some(newest) = newest.filter(|_| metadata.specs.len() > 1) else {
        return Ok(metadata.default_spec_id);
    };
    let list = ManifestList::of(call, Some(newest))?;
    let added = list.manifests.iter().find(|manifest| manifest.has_files_added_by(newest));
    let spec = metadata.spec(added.map_or(metadata.default_spec_id, |manifest| manifest.spec_id))?;
    let columns_remain = spec.source_ids().all(|id| Leaf::find(bound.schema.as_struct(), id).is_some());
    Ok(if columns_remain { spec.spec_id } else { metadata.default_spec_id })
}
