/* A Containerfile's quotes, escapes and variables. The caller frees what is returned. */
#ifndef ESQ_IMAGE_CONTAINERFILE_WORDS_H
#define ESQ_IMAGE_CONTAINERFILE_WORDS_H

#include "util/err.h"
#include "util/strlist.h"

#define CONTAINERFILE_MAX_EXPANDED (128 * KIB)
#define BLANKS " \t\r"

struct scope {
	const struct strlist *variables; /* NAME=VALUE */
	char escape;
};

/* The text up to a blank outside quotes, as it is written. Moves *at on to the next word. */
char *containerfile_take_word(const char **at, char escape);

/* The text as one word. */
char *containerfile_expand(const char *text, struct scope scope, struct err *err);

/* The same for a here-document, in which quotes are ordinary characters. */
char *containerfile_expand_document(const char *text, struct scope scope, struct err *err);

/* Adds a word for each stretch between blanks. A variable's value is never split. */
bool containerfile_split(const char *text, struct scope scope, struct strlist *words,
			 struct err *err);

#endif
