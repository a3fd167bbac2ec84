/* Key names and characters as Linux's key codes, on a US keyboard. */
#ifndef ESQ_VM_DESKTOP_KEYS_H
#define ESQ_VM_DESKTOP_KEYS_H

#include "util/err.h"

#define CHORD_MAX_KEYS 8

/* Keys that go down in this order, and come up in the reverse. */
struct chord {
	uint16_t codes[CHORD_MAX_KEYS];
	size_t count;
};

/* False if no key types it. */
bool chord_for_character(char character, struct chord *chord);

/* Reads names or characters joined by +, such as ctrl+shift+t, in any case. */
bool chord_parse(const char *text, struct chord *chord, struct err *err);

#endif
