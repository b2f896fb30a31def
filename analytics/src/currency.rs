//! Which column names the currency of an amount. Imports keep that column, and reports refuse to add
//! up amounts that differ in it.

/// Words that show a column not to hold money, or to hold it in one currency.
#[rustfmt::skip]
const NOT_IN_THE_ROWS_CURRENCY: [&str; 32] = [
    "quantity", "qty", "count", "units", "items", "seats", "points", "nights", "days", "hours",
    "minutes", "seconds", "ms", "duration", "bytes", "weight", "kg", "score", "base", "converted",
    "usd", "eur", "gbp", "jpy", "cny", "inr", "chf", "cad", "aud", "brl", "mxn", "sek",
];

/// The one of `columns` that names the currency of the column `amount`. That is its own, as
/// `Converted Currency` is of `Converted Amount`, or else the whole row's.
pub(crate) fn column_of<'a>(
    amount: &str,
    columns: impl Iterator<Item = &'a str>,
) -> Option<&'a str> {
    let amount = words(amount);
    let fitting = columns.filter_map(|column| {
        let mut others = words(column);
        let at = others
            .iter()
            .position(|word| matches!(&**word, "currency" | "currencycode" | "ccy"))?;
        others.remove(at);
        others.retain(|word| word != "code" && word != "iso");
        // `base_currency` is that of `total_base`, but `ti_currency` is not that of `ti_quantity`.
        let excludes =
            |word: &String| NOT_IN_THE_ROWS_CURRENCY.contains(&&**word) && !others.contains(word);
        let fits = others.iter().all(|word| amount.contains(word)) && !amount.iter().any(excludes);
        fits.then_some((others.len(), column))
    });
    fitting
        .max_by_key(|(shared, _)| *shared)
        .map(|(_, column)| column)
}

/// The words of a name such as `totalPrice` or `Total price (net)`, in lower case.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (letter, before) in name.chars().zip([' '].into_iter().chain(name.chars())) {
        spaced.extend((letter.is_uppercase() && before.is_lowercase()).then_some(' '));
        spaced.extend(letter.to_lowercase());
    }
    let words = spaced.split(|it: char| !it.is_alphanumeric());
    words
        .filter(|word| !word.is_empty())
        .map(String::from)
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_amount_has_its_own_currency_or_the_rows() {
        let columns = [
            "country",
            "currencyCode",
            "Converted Currency",
            "ti_currency",
            "base_currency",
        ];
        for (amount, currency) in [
            ("Amount", Some("currencyCode")),
            ("Converted Amount", Some("Converted Currency")),
            ("ti_price", Some("ti_currency")),
            ("ti_price_base", Some("base_currency")),
            ("ti_quantity", None),
            ("revenueUSD", None),
        ] {
            assert_eq!(
                super::column_of(amount, columns.into_iter()),
                currency,
                "{amount}"
            );
        }
    }
}
