#include "mux/pack/modes.h"

#include <stdlib.h>
#include <string.h>

#define ALL_BITS 07777U

/* Gathers the bits of each letter that comes next. */
static unsigned take_letters(const char **at, const char *letters, const unsigned *bits)
{
	unsigned all = 0;

	for (const char *letter; **at && (letter = strchr(letters, **at)); ++*at)
		all |= bits[letter - letters];
	return all;
}

static unsigned take_permissions(const char **at, bool is_directory, unsigned mode)
{
	const unsigned if_executable = is_directory || mode & 0111 ? 0111 : 0;
	const unsigned user = (mode >> 6 & 7) * 0111, group = (mode >> 3 & 7) * 0111;

	return take_letters(at, "rwxXstugo",
			    (const unsigned[]){ 0444, 0222, 0111, if_executable, 06000, 01000, user,
						group, (mode & 7) * 0111 });
}

bool mode_change(const char *text, bool is_directory, unsigned *mode)
{
	if (*text && !text[strspn(text, "01234567")]) {
		unsigned long number = strtoul(text, NULL, 8);

		*mode = number & ALL_BITS;
		return number <= ALL_BITS;
	}
	do {
		unsigned whose = take_letters(&text, "ugoa",
					      (const unsigned[]){ 04700, 02070, 01007, ALL_BITS });

		if (!whose)
			whose = ALL_BITS;
		do {
			char sign = *text++;

			if (!sign || !strchr("+-=", sign))
				return false;

			unsigned bits = take_permissions(&text, is_directory, *mode) & whose;

			if (sign == '=')
				*mode &= ~whose;
			*mode = sign == '-' ? *mode & ~bits : *mode | bits;
		} while (*text && *text != ',');
	} while (*text++);
	return true;
}
