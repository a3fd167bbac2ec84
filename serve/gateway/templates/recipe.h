/*
 * Turns the steps of an SDK's build into the instructions of a Containerfile. It writes no text
 * that would be read as lines again, and does no I/O.
 */
#ifndef ESQ_SERVE_GATEWAY_TEMPLATES_RECIPE_H
#define ESQ_SERVE_GATEWAY_TEMPLATES_RECIPE_H

#include "image/containerfile/containerfile.h"
#include "util/json.h"

#define TEMPLATE_STEPS_MAX 500
#define TEMPLATE_WORD_MAX (100 * KIB) /* Linux takes 128 KiB for an argument */
#define TEMPLATE_USER "user"

/* An instruction's file is this, and its line the number of its step; 0 stands for the base. */
#define RECIPE_FILE "step"

/* Zero is empty. */
struct template_recipe {
	struct containerfile file;
	char *user, *workdir; /* as they are after the last step; the second may be NULL */
	unsigned first_forced; /* the number of a step, or 0 */
};

/*
 * The file starts from $BASE_IMAGE. With a NULL user, that is first made fit for the SDKs. workdir
 * may be NULL.
 */
void template_recipe_begin(struct template_recipe *recipe, const char *user, const char *workdir);

/* What a COPY's upload turned out to hold. */
struct upload_shape {
	bool is_lone_file;
	bool has_braces; /* as a part of a name. Only the JavaScript SDK expands them */
};

/* A COPY takes from the context's folder of its step's number. shapes, one a step, may be NULL. */
bool template_recipe_add(struct template_recipe *recipe, const cJSON *steps,
			 const struct upload_shape *shapes, struct err *err);

void template_recipe_release(struct template_recipe *recipe);
#define auto_template_recipe_release template_recipe_release

#endif
