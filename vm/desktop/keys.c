#include "vm/desktop/keys.h"

#include <ctype.h>

#include "util/strlist.h"
#include "util/text.h"

#define CODE_SHIFT 42

/* Codes count up along each row of the keyboard. */
static const struct {
	uint16_t first;
	const char *plain, *shifted;
} rows[] = {
	{ 2, "1234567890-=", "!@#$%^&*()_+" },
	{ 15, "\tqwertyuiop[]\n", "\tQWERTYUIOP{}" },
	{ 30, "asdfghjkl;'`", "ASDFGHJKL:\"~" },
	{ 43, "\\zxcvbnm,./", "|ZXCVBNM<>?" },
	{ 57, " ", "" },
};

/* Quicksand's names, which are QEMU's, and after them those that people and browsers use. */
static const struct {
	const char *name;
	uint16_t code;
} named_keys[] = {
	/* clang-format off */
	{ "esc", 1 }, { "minus", 12 }, { "equal", 13 }, { "backspace", 14 }, { "tab", 15 },
	{ "bracket_left", 26 }, { "bracket_right", 27 }, { "ret", 28 }, { "ctrl", 29 },
	{ "semicolon", 39 }, { "apostrophe", 40 }, { "grave_accent", 41 }, { "shift", CODE_SHIFT },
	{ "backslash", 43 }, { "comma", 51 }, { "dot", 52 }, { "slash", 53 }, { "shift_r", 54 },
	{ "kp_multiply", 55 }, { "alt", 56 }, { "spc", 57 }, { "caps_lock", 58 }, { "f1", 59 },
	{ "f2", 60 }, { "f3", 61 }, { "f4", 62 }, { "f5", 63 }, { "f6", 64 }, { "f7", 65 },
	{ "f8", 66 }, { "f9", 67 }, { "f10", 68 }, { "num_lock", 69 }, { "scroll_lock", 70 },
	{ "kp_7", 71 }, { "kp_8", 72 }, { "kp_9", 73 }, { "kp_subtract", 74 }, { "kp_4", 75 },
	{ "kp_5", 76 }, { "kp_6", 77 }, { "kp_add", 78 }, { "kp_1", 79 }, { "kp_2", 80 },
	{ "kp_3", 81 }, { "kp_0", 82 }, { "kp_decimal", 83 }, { "f11", 87 }, { "f12", 88 },
	{ "kp_enter", 96 }, { "ctrl_r", 97 }, { "kp_divide", 98 }, { "print", 99 },
	{ "alt_r", 100 }, { "home", 102 }, { "up", 103 }, { "pgup", 104 }, { "left", 105 },
	{ "right", 106 }, { "end", 107 }, { "down", 108 }, { "pgdn", 109 }, { "insert", 110 },
	{ "delete", 111 }, { "pause", 119 }, { "meta_l", 125 }, { "meta_r", 126 }, { "menu", 127 },

	{ "escape", 1 }, { "enter", 28 }, { "return", 28 }, { "control", 29 }, { "period", 52 },
	{ "space", 57 }, { "pageup", 104 }, { "page_up", 104 }, { "pagedown", 109 },
	{ "page_down", 109 }, { "del", 111 }, { "meta", 125 }, { "super", 125 },
	/* clang-format on */
};

static bool add_key(struct chord *chord, uint16_t code)
{
	for (size_t i = 0; i < chord->count; i++)
		if (chord->codes[i] == code)
			return true;
	if (chord->count == CHORD_MAX_KEYS)
		return false;
	chord->codes[chord->count++] = code;
	return true;
}

bool chord_for_character(char character, struct chord *chord)
{
	for (size_t i = 0; character && i < ARRAY_SIZE(rows); i++) {
		const char *plain = strchr(rows[i].plain, character);
		const char *shifted = strchr(rows[i].shifted, character);

		if (plain)
			*chord = (struct chord){ { rows[i].first + (plain - rows[i].plain) }, 1 };
		else if (shifted)
			*chord = (struct chord){
				{ CODE_SHIFT, rows[i].first + (shifted - rows[i].shifted) }, 2
			};
		if (plain || shifted)
			return true;
	}
	return false;
}

static bool look_up(const char *name, struct chord *keys, struct err *err)
{
	AUTO(strlist_release) struct strlist names = { 0 };

	if (strlen(name) == 1 && chord_for_character(*name, keys))
		return true;
	for (size_t i = 0; i < ARRAY_SIZE(named_keys); i++) {
		*keys = (struct chord){ { named_keys[i].code }, 1 };
		if (streq(name, named_keys[i].name))
			return true;
		strlist_add(&names, named_keys[i].name);
	}

	const char *nearest = nearest_word(name, strlist_vector(&names));

	err_set(err, ERR_INVALID, "there is no key named '%.40s'", name);
	if (nearest)
		return err_hint(err, "did you mean '%s'?", nearest);
	return err_hint(err, "join names with +, as in ctrl+l, alt+f4, ret, esc, tab, up or pgdn");
}

bool chord_parse(const char *text, struct chord *chord, struct err *err)
{
	*chord = (struct chord){ 0 };
	do {
		/* A name's first character may be a + itself, as in ctrl++. */
		size_t len = *text ? 1 + strcspn(text + 1, "+") : 0;
		AUTO(free) char *name = xstrndup(text, len);
		struct chord keys;

		for (char *at = name; *at; at++)
			*at = (char)tolower((unsigned char)*at);
		if (!look_up(name, &keys, err))
			return false;
		for (size_t i = 0; i < keys.count; i++)
			if (!add_key(chord, keys.codes[i]))
				return err_set(err, ERR_INVALID,
					       "at most %d keys can be down at once",
					       CHORD_MAX_KEYS);
		text += len;
	} while (*text++);
	return true;
}
