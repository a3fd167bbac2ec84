#include "util/text.h"

#include <sodium.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define MAX_SUGGESTED_LEN 63

const char *skip_prefix(const char *text, const char *prefix)
{
	size_t len = strlen(prefix);

	return strncmp(text, prefix, len) == 0 ? text + len : NULL;
}

bool has_suffix(const char *text, const char *suffix)
{
	size_t text_len = strlen(text);
	size_t suffix_len = strlen(suffix);

	return text_len >= suffix_len && streq(text + text_len - suffix_len, suffix);
}

bool is_variable_name(const char *name, size_t len)
{
	for (size_t i = 0; i < len; i++)
		if (!name[i] || !strchr(i ? LETTERS "_0123456789" : LETTERS "_", name[i]))
			return false;
	return len > 0;
}

void text_add_shell_quoted(struct buf *out, const char *word)
{
	/* zsh expands a word that starts with an equals sign. */
	if (*word && *word != '=' && !word[strspn(word, LETTERS "0123456789_@%+=:,./-")]) {
		buf_add_str(out, word);
		return;
	}
	buf_add_byte(out, '\'');
	for (; *word; word++) {
		if (*word == '\'')
			buf_add_str(out, "'\\''");
		else
			buf_add_byte(out, (unsigned char)*word);
	}
	buf_add_byte(out, '\'');
}

static bool same_letter(char a, char b)
{
	return strncasecmp(&a, &b, 1) == 0;
}

/* Insertions, deletions, replacements and swaps of neighbours count one each; case counts none. */
static size_t edit_distance(const char *a, size_t a_len, const char *b, size_t b_len)
{
	uint8_t cost[MAX_SUGGESTED_LEN + 1][MAX_SUGGESTED_LEN + 1] = { 0 };

	for (size_t i = 0; i <= a_len; i++) {
		for (size_t j = 0; j <= b_len; j++) {
			if (!i || !j) {
				cost[i][j] = (uint8_t)(i + j);
				continue;
			}

			int best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;

			best = MIN(best, cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
			if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
			    same_letter(a[i - 2], b[j - 1]))
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = (uint8_t)best;
		}
	}
	return cost[a_len][b_len];
}

const char *nearest_word(const char *word, const char *const *candidates)
{
	size_t len = strlen(word);
	size_t best_distance = len < 2 ? 1 : len < 6 ? 2 : 3;
	const char *best = NULL;
	const char *longer = NULL;

	for (; len <= MAX_SUGGESTED_LEN && *candidates; candidates++) {
		size_t other_len = strlen(*candidates);

		if (other_len > MAX_SUGGESTED_LEN)
			continue;

		size_t distance = edit_distance(word, len, *candidates, other_len);

		if (distance < best_distance) {
			best_distance = distance;
			best = *candidates;
		}
		if (!longer && len >= 3 && skip_prefix(*candidates, word))
			longer = *candidates;
	}
	return best ? best : longer;
}

struct short_text short_digest(const void *data, size_t len)
{
	unsigned char hash[16];
	struct short_text digest;

	crypto_generichash(hash, sizeof(hash), data, len, NULL, 0);
	sodium_bin2hex(digest.text, sizeof(digest.text), hash, sizeof(hash));
	return digest;
}

bool word_is_listed(const char *word, const char *words)
{
	size_t len = strlen(word);

	for (const char *at = words; len && (at = strstr(at, word)); at++)
		if ((at == words || at[-1] == ' ') && (!at[len] || at[len] == ' '))
			return true;
	return false;
}

const char *given_or_env(const char *given, const char *variable)
{
	const char *value = given ? given : getenv(variable);

	return value && *value ? value : NULL;
}
