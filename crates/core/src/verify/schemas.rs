//! How the schema has changed, as far as that lets an old row differ from its record decoded today.

use std::collections::{BTreeSet, HashSet};

use iceberg::spec::Schema;
use serde_json::Value as Json;

use crate::Result;
use crate::table::metadata::Metadata;

pub struct Evolution {
    /// For each generation of the schema, newest first, the highest field id that its sink could fill.
    pub last_ids: Vec<i32>,
    /// Fields that have been floats. Their older rows were rounded to one.
    pub floats: HashSet<i32>,
}

impl Evolution {
    pub fn of(metadata: &Metadata, current: &Schema) -> Result<Self> {
        let all = metadata.raw.get("schemas").map(|raw| serde_json::from_str::<Vec<Json>>(raw.get()));
        let (mut last_ids, mut floats) = (BTreeSet::from([current.highest_field_id()]), HashSet::new());
        for schema in all.transpose()?.unwrap_or_default() {
            let mut last_id = 0;
            each_field(&schema, &mut |id, ty| {
                last_id = last_id.max(current.field_by_id(id).map_or(0, |_| id));
                floats.extend((ty == "float").then_some(id));
            });
            last_ids.insert(last_id);
        }
        Ok(Self { last_ids: last_ids.into_iter().rev().filter(|id| *id > 0).collect(), floats })
    }

    /// The oldest generation that has this field. 0 is the newest.
    pub fn oldest_with(&self, id: i32) -> usize {
        self.last_ids.iter().rposition(|last_id| *last_id >= id).unwrap_or(0)
    }
}

/// Old schemas are read as JSON, since they may have a type that the `iceberg` crate refuses.
fn each_field(ty: &Json, each: &mut impl FnMut(i32, &Json)) {
    let fields = ty["fields"].as_array().into_iter().flatten().map(|field| (&field["id"], &field["type"]));
    let parts = [("element-id", "element"), ("key-id", "key"), ("value-id", "value")];
    for (id, inner) in fields.chain(parts.map(|(id, part)| (&ty[id], &ty[part]))) {
        if let Some(id) = id.as_i64().and_then(|id| i32::try_from(id).ok()) {
            each(id, inner);
            each_field(inner, each);
        }
    }
}
