/* API keys, which are stored hashed, and the tokens of sandboxes, which are derived. */
#ifndef ESQ_SERVE_GATEWAY_KEYS_H
#define ESQ_SERVE_GATEWAY_KEYS_H

#include "util/json.h"

/* Their kind, where gateways share documents. */
#define KEY_DOCUMENTS "keys"

/* Makes a key, and returns it for the caller to free. Keys of one name share their sandboxes. */
char *key_add(const char *name, struct err *err);
bool key_remove(const char *name, struct err *err);
bool key_exists(const char *name);
bool key_list(struct strlist *names, struct err *err);

/* The name of the key, which the caller frees, or NULL if there is no such key. Accepts NULL. */
char *key_identify(const char *key);

/* Reads or makes the secret behind all tokens. Call it before any thread starts. */
bool tokens_open(struct err *err);

struct token {
	char text[65];
};

/* For a purpose such as "envd", "traffic" or "upload", and a subject such as a sandbox's id. */
struct token token_for(const char *purpose, const char *subject);

/* In constant time. offered may be NULL. */
bool token_is(const char *offered, const char *purpose, const char *subject);

#endif
