/* A Containerfile's quotes, backslashes and variables. variables is a list of NAME=VALUE. */
#ifndef ESQ_IMAGE_CONTAINERFILE_WORDS_H
#define ESQ_IMAGE_CONTAINERFILE_WORDS_H

#include "util/err.h"
#include "util/strlist.h"

#define CONTAINERFILE_MAX_EXPANDED (128 * KIB)

/* The text as one word, which the caller frees. */
char *containerfile_expand(const char *text, const struct strlist *variables, struct err *err);
/* Adds a word for each stretch between blanks. A variable's value is never split. */
bool containerfile_split(const char *text, const struct strlist *variables, struct strlist *words,
			 struct err *err);

#endif
