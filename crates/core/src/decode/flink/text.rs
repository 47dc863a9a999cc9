//! A value that is not a string, in a string column. Flink parses it into a tree and prints that again, which
//! changes its spaces, escapes and numbers, and drops repeated names.

use std::fmt::Write;
use std::ops::Range;

use super::Dialect;
use super::number::Digits;
use crate::decode::json::{Kind, Scanner, Value, keep_last};

#[derive(Default)]
pub(super) struct Printer {
    out: String,
    scratch: String,
    /// The lists and objects that are open, outermost first. Recursion could overflow a JVM thread's stack.
    open: Vec<Open>,
    /// The name and the value, in `out`, of each member of the open objects.
    members: Vec<(Range<usize>, Range<usize>)>,
}

#[derive(Clone, Copy)]
struct Open {
    close: u8,
    /// Where its contents begin in `out`.
    start: usize,
    first_member: usize,
}

impl Printer {
    pub fn print(&mut self, value: Value<'_>, dialect: Dialect) -> Option<&str> {
        self.out.clear();
        if matches!(value.kind, Kind::Object | Kind::Array) {
            self.open.clear();
            self.members.clear();
            self.nested(value.raw, dialect)?;
        } else {
            self.scalar(value, dialect, "")?;
        }
        Some(&self.out)
    }

    fn nested(&mut self, text: &str, dialect: Dialect) -> Option<()> {
        let mut scanner = Scanner::over(text);
        loop {
            let mut ended = true;
            if let opening @ (b'{' | b'[') = scanner.peek() {
                let close = if opening == b'{' { b'}' } else { b']' };
                scanner.eat(opening);
                self.out.push(opening.into());
                ended = scanner.eat(close);
                if ended {
                    self.out.push(close.into());
                } else {
                    self.open.push(Open { close, start: self.out.len(), first_member: self.members.len() });
                }
            } else {
                self.scalar(scanner.value().ok()?.value(text), dialect, "\"")?;
            }
            while ended {
                let Some(inner) = self.open.last().copied() else { return Some(()) };
                if inner.close == b'}' {
                    self.members.last_mut()?.1.end = self.out.len();
                }
                ended = !scanner.more(inner.close).ok()?;
                if ended { self.close(inner) } else { self.out.push(',') }
            }
            if self.open.last()?.close == b'}' {
                let start = self.out.len();
                self.string(scanner.name().ok()?.value(text))?;
                self.out.push(':');
                self.members.push((start..self.out.len(), self.out.len()..self.out.len()));
            }
        }
    }

    fn close(&mut self, inner: Open) {
        if keep_last(&mut self.members, inner.first_member, &self.out) {
            self.scratch.clear();
            for (name, value) in &self.members[inner.first_member..] {
                self.scratch.extend([&self.out[name.clone()], &self.out[value.clone()], ","]);
            }
            self.scratch.pop();
            self.out.replace_range(inner.start.., &self.scratch);
        }
        self.members.truncate(inner.first_member);
        self.open.pop();
        self.out.push(inner.close.into());
    }

    /// `quote` goes around a number that is too large for a double.
    fn scalar(&mut self, value: Value<'_>, dialect: Dialect, quote: &str) -> Option<()> {
        match value.kind {
            Kind::Text | Kind::EscapedText => self.string(value)?,
            Kind::Integer if value.raw == "-0" => self.out.push('0'),
            Kind::Float if dialect.exact_fractions => big_decimal(&Digits::parse(value.raw)?, &mut self.out)?,
            Kind::Float => double(value.raw.parse().ok()?, quote, &mut self.out)?,
            _ => self.out.push_str(value.raw),
        }
        Some(())
    }

    fn string(&mut self, value: Value<'_>) -> Option<()> {
        self.out.push('"');
        for letter in value.text(&mut self.scratch).chars() {
            match letter {
                '"' | '\\' => self.out.extend(['\\', letter]),
                '\x08' => self.out.push_str("\\b"),
                '\x0c' => self.out.push_str("\\f"),
                '\n' => self.out.push_str("\\n"),
                '\r' => self.out.push_str("\\r"),
                '\t' => self.out.push_str("\\t"),
                ..' ' => write!(self.out, "\\u{:04X}", u32::from(letter)).ok()?,
                _ => self.out.push(letter),
            }
        }
        self.out.push('"');
        Some(())
    }
}

/// As Java's `Double.toString` is specified.
fn double(value: f64, quote: &str, out: &mut String) -> Option<()> {
    let start = out.len();
    if value.is_infinite() {
        out.extend([quote, if value < 0.0 { "-Infinity" } else { "Infinity" }, quote]);
    } else if value == 0.0 || (1e-3..1e7).contains(&value.abs()) {
        write!(out, "{value:?}").ok()?;
    } else {
        write!(out, "{value:E}").ok()?;
        if !out[start..].contains('.') {
            out.truncate(start);
            write!(out, "{value:.1E}").ok()?;
        }
    }
    Some(())
}

/// As Java's `BigDecimal.toString`, after `stripTrailingZeros`.
fn big_decimal(number: &Digits<'_>, out: &mut String) -> Option<()> {
    let Some(leading) = number.iter().position(|digit| digit > 0) else { return out.write_char('0').ok() };
    let count = number.iter().count() - leading - number.iter().rev().position(|digit| digit > 0)?;
    let point = number.point() - leading as i64;
    let plain = (-5..=count as i64).contains(&point);
    if number.negative {
        out.push('-');
    }
    if plain && point <= 0 {
        out.push_str(&"0.00000"[..2 + point.unsigned_abs() as usize]);
    }
    for (place, digit) in (0..).zip(number.iter().skip(leading).take(count)) {
        if place > 0 && place == if plain { point } else { 1 } {
            out.push('.');
        }
        out.push(char::from(b'0' + digit));
    }
    if plain { Some(()) } else { write!(out, "E{:+}", point - 1).ok() }
}
