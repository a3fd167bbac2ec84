#include "util/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#define BILLION UINT64_C(1000000000)

static bool is_digit(char c)
{
	return c >= '0' && c <= '9';
}

/* What follows the digits, or NULL if there are none or they overflow. */
static const char *read_digits(const char *text, uint64_t *value)
{
	if (!is_digit(*text))
		return NULL;
	for (*value = 0; is_digit(*text); text++)
		if (__builtin_mul_overflow(*value, 10, value) ||
		    __builtin_add_overflow(*value, *text - '0', value))
			return NULL;
	return text;
}

/* Reads 3, 3.25 or .25, up to a billion, exactly to nine places. Returns what follows, or NULL. */
static const char *read_decimal(const char *text, uint64_t *whole, uint64_t *billionths)
{
	*whole = *billionths = 0;
	if (*text != '.')
		text = read_digits(text, whole);
	if (!text || *whole > BILLION)
		return NULL;
	if (*text != '.')
		return text;
	if (!is_digit(*++text))
		return NULL;
	for (uint64_t place = BILLION / 10; is_digit(*text); text++, place /= 10)
		*billionths += (uint64_t)(*text - '0') * place;
	return text;
}

bool parse_uint(const char *text, uint64_t min, uint64_t max, uint64_t *out)
{
	uint64_t value;
	const char *end = read_digits(text, &value);

	if (!end || *end || value < min || value > max)
		return false;
	*out = value;
	return true;
}

/* 0 if the text is no unit. */
static uint64_t kib_per_unit(const char *unit)
{
	static const char letters[] = "kKmMgGtT";

	if (!*unit)
		return 1024;
	unit += *unit == ' ';

	const char *letter = *unit ? strchr(letters, *unit++) : NULL;

	if (!letter || (*unit && strcasecmp(unit, "b") != 0 && strcasecmp(unit, "ib") != 0 &&
			strcasecmp(unit, "i") != 0))
		return 0;
	return UINT64_C(1) << (letter - letters) / 2 * 10;
}

bool parse_size_mib(const char *text, uint64_t *mib)
{
	uint64_t whole, billionths;
	const char *unit = read_decimal(text, &whole, &billionths);
	uint64_t kib = unit ? kib_per_unit(unit) : 0;

	if (!kib)
		return false;
	*mib = (whole * kib + billionths * kib / BILLION) / 1024;
	return true;
}

static uint64_t seconds_per_unit(const char *unit)
{
	return !*unit || streq(unit, "s") ? 1
	       : streq(unit, "m")         ? 60
	       : streq(unit, "h")         ? 3600
	       : streq(unit, "d")         ? 86400
					  : 0;
}

bool parse_seconds(const char *text, int64_t *ms)
{
	uint64_t whole, billionths;
	const char *end = read_decimal(text, &whole, &billionths);
	uint64_t unit = end ? seconds_per_unit(end) : 0;

	if (!unit || (!whole && !billionths) || whole * unit > BILLION)
		return false;
	*ms = (int64_t)(whole * unit * 1000 + (billionths * unit + 999999) / 1000000);
	return true;
}

struct short_text format_size(uint64_t bytes)
{
	struct short_text size;
	const char *unit = "KMGTPE";
	double value = (double)bytes / 1024;

	/* 1023.95 would print as 1024.0. */
	for (; value >= 1023.95; unit++)
		value /= 1024;
	if (bytes < 1024)
		snprintf(size.text, sizeof(size.text), "%" PRIu64 " B", bytes);
	else
		snprintf(size.text, sizeof(size.text), "%.1f %ciB", value, *unit);
	return size;
}

struct short_text format_time(int64_t unix_seconds)
{
	struct short_text time = { "?" };
	time_t seconds = (time_t)unix_seconds;
	struct tm utc;

	if (gmtime_r(&seconds, &utc))
		strftime(time.text, sizeof(time.text), "%Y-%m-%dT%H:%M:%SZ", &utc);
	return time;
}
