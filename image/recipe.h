/*
 * What a prepared image is made of, and where it is kept. A prepared image is a save in the cache.
 * The recipe last prepared from a directory is user data, so that the image can be made again.
 */
#ifndef ESQ_IMAGE_RECIPE_H
#define ESQ_IMAGE_RECIPE_H

#include "image/image.h"
#include "util/json.h"

#define RECIPE_IDENTITY "external-sandbox-image.json"

/* Who is PID 1. */
enum init_choice {
	INIT_AUTO, /* as the image asks */
	INIT_IMAGE,
	INIT_ESQ,
};

/* Lets a choice overrule what the image asks for. Returns the image, which may be NULL. */
struct image *image_set_init(struct image *image, enum init_choice init);

/* As the user gave them. Strings are borrowed, and each may be NULL. */
struct recipe_options {
	const char *const *packages; /* ends with NULL; an item may hold several, with commas */
	const char *mirror;
	const char *mirror_key; /* a file */
	const char *script; /* a file */
	const char *const *allow; /* what the script may reach, as for --allow */
};

/* Zero is the default image as it comes. */
struct recipe {
	char *image; /* what it starts from; NULL for the default */
	const struct arch *arch; /* the one that a directory remembers, or NULL */
	struct strlist packages; /* sorted; empty if nothing is to be prepared */
	char *mirror;
	char *key_name;
	struct buf key;
	struct buf script;
	struct strlist allow;
	enum init_choice init; /* how the directory runs the result, which does not depend on it */
	const char *npm_registry; /* for the script's npm, or NULL; no part of the identity */
	const char *script_action; /* what the script does, for errors; NULL for that of --run */
	int64_t script_timeout_ms; /* 0 for the default */
};

/* Checks the options and reads their files. If any is given, bash and python3 join the packages. */
bool recipe_from_options(struct recipe *recipe, const char *image,
			 const struct recipe_options *options, struct err *err);
bool recipe_options_given(const struct recipe_options *options);
void recipe_release(struct recipe *recipe);
#define auto_recipe_release recipe_release

/* Replaces the recipe's mirror and key with those that the options give, if any. */
bool recipe_take_mirror(struct recipe *recipe, const struct recipe_options *options,
			struct err *err);

/* Adds those keys of the identity that are known without the image. */
void recipe_describe(const struct recipe *recipe, cJSON *object);

/* All that the result depends on, with sorted keys. The caller owns these three results. */
cJSON *recipe_identity(const struct recipe *recipe, const struct image *from);
char *recipe_entry(const struct store *store, const struct recipe *recipe,
		   const struct image *from);
char *recipe_label(const struct recipe *recipe, const struct image *from);

/* Whether the path is a prepared image in the store. */
bool recipe_owns_entry(const struct store *store, const char *path);

/* Records that the current directory's image is this recipe, which gave entry. */
bool recipe_remember(const struct store *store, const struct recipe *recipe, const char *entry,
		     struct err *err);

/* Reads that record; ERR_NOT_FOUND if there is none. The caller frees *entry. */
bool recipe_recall(const struct store *store, struct recipe *recipe, char **entry, struct err *err);

/* Drops the record of every directory whose image is entry. */
void recipe_forget(const struct store *store, const char *entry);

#endif
