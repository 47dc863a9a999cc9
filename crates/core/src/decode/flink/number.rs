//! Numbers, and text that holds one, as Flink reads them.

use std::str::FromStr;

use super::{Dialect, trim};
use crate::decode::json::Kind;

static POWERS_OF_TEN: [u128; 39] = {
    let (mut powers, mut at) = ([1; 39], 1);
    while at < powers.len() {
        powers[at] = powers[at - 1] * 10;
        at += 1;
    }
    powers
};

#[inline]
pub(super) fn int(kind: Kind, text: &str, dialect: Dialect) -> Option<i32> {
    whole(kind, text, dialect, i32::MAX.into())?.try_into().ok()
}

#[inline]
pub(super) fn long(kind: Kind, text: &str, dialect: Dialect) -> Option<i64> {
    whole(kind, text, dialect, i64::MAX)
}

/// A number's fraction is cut off, once the number is known to be in range. Text may have no fraction.
#[inline(always)]
fn whole(kind: Kind, text: &str, dialect: Dialect, max: i64) -> Option<i64> {
    match kind {
        Kind::Integer => text.parse().ok(),
        Kind::Float if dialect.tree && dialect.exact_fractions => {
            let digits = Digits::parse(text)?;
            let (size, mut cut_off) = digits.split(0)?;
            let limit = u128::from(max.unsigned_abs()) + u128::from(digits.negative);
            let fits = size + u128::from(cut_off.any(|digit| digit > 0)) <= limit;
            digits.signed(size).try_into().ok().filter(|_| fits)
        }
        Kind::Float => {
            let double: f64 = text.parse().ok()?;
            ((-max - 1) as f64..=max as f64).contains(&double).then_some(double as i64)
        }
        _ => trim(text).parse().ok(),
    }
}

#[inline]
pub(super) fn double(kind: Kind, text: &str, dialect: Dialect) -> Option<f64> {
    floating(kind, text, dialect)
}

#[inline]
pub(super) fn float(kind: Kind, text: &str, dialect: Dialect) -> Option<f32> {
    if kind == Kind::Float && dialect.tree && !dialect.exact_fractions {
        // The tree holds a double, so the value is rounded twice.
        return text.parse::<f64>().ok().map(|double| double as f32);
    }
    floating(kind, text, dialect)
}

#[inline]
fn floating<T: FromStr + Default>(kind: Kind, text: &str, dialect: Dialect) -> Option<T> {
    if !matches!(kind, Kind::Integer | Kind::Float) {
        return java_literal(trim(text))?.parse().ok();
    }
    // Neither an integer nor a `BigDecimal` in a tree can be a negative zero.
    let exact = dialect.tree && (kind == Kind::Integer || dialect.exact_fractions);
    if exact && text.starts_with("-0") && Digits::parse(text)?.iter().all(|digit| digit == 0) {
        return Some(T::default());
    }
    text.parse().ok()
}

/// The part of what Java's `parseDouble` accepts that Rust's parser needs. Hexadecimal is not read.
fn java_literal(text: &str) -> Option<&str> {
    match text.strip_prefix(['+', '-']).unwrap_or(text) {
        "NaN" => Some("NaN"),
        "Infinity" => Some(text),
        bare if bare.starts_with(|first: char| first.is_ascii_digit() || first == '.') => {
            Some(text.strip_suffix(['f', 'F', 'd', 'D']).unwrap_or(text))
        }
        _ => None,
    }
}

/// A number as Java's `BigDecimal` reads it, with every digit kept.
pub(super) struct Digits<'a> {
    pub negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: i32,
}

impl<'a> Digits<'a> {
    #[inline(always)]
    pub fn parse(text: &'a str) -> Option<Self> {
        let run =
            |bytes: &'a [u8]| bytes.split_at(bytes.iter().take_while(|byte| byte.is_ascii_digit()).count());
        let (whole, rest) = run(text.strip_prefix(['+', '-']).unwrap_or(text).as_bytes());
        let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), run);
        let exponent = match rest {
            _ if whole.is_empty() && fraction.is_empty() => return None,
            [] => 0,
            [b'e' | b'E', power @ ..] => text[text.len() - power.len()..].parse().ok()?,
            _ => return None,
        };
        Some(Self { negative: text.starts_with('-'), whole, fraction, exponent })
    }

    /// Every digit, from the first.
    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = u8> + Clone + use<'a> {
        self.whole.iter().chain(self.fraction).map(|digit| digit - b'0')
    }

    /// How many of the digits stand before the decimal point. It can be negative, or more than there are.
    #[inline]
    pub fn point(&self) -> i64 {
        self.whole.len() as i64 + i64::from(self.exponent)
    }

    /// The unscaled value, with a half rounded away from zero. `None` when it has too many digits.
    #[inline]
    pub fn rounded(&self, precision: u32, scale: u32) -> Option<i128> {
        let (size, mut cut_off) = self.split(scale)?;
        let up = self.point() + i64::from(scale) >= 0 && cut_off.next().is_some_and(|digit| digit >= 5);
        let size = size + u128::from(up);
        POWERS_OF_TEN.get(precision as usize).filter(|limit| size < **limit).map(|_| self.signed(size))
    }

    /// The number that the digits down to `scale` make, if it has at most 38, and the digits after them.
    #[inline]
    fn split(&self, scale: u32) -> Option<(u128, impl Iterator<Item = u8> + use<'a>)> {
        let (mut size, mut digits) = (0, self.iter());
        for _ in 0..self.point() + i64::from(scale) {
            let digit = match digits.next() {
                None if size == 0 => break,
                _ if size >= POWERS_OF_TEN[37] => return None,
                digit => digit.unwrap_or(0),
            };
            size = size * 10 + u128::from(digit);
        }
        Some((size, digits))
    }

    #[inline]
    fn signed(&self, size: u128) -> i128 {
        if self.negative { -size.cast_signed() } else { size.cast_signed() }
    }
}
