/* What a Containerfile asks of VMs, worked out before one starts. It reads no file. */
#ifndef ESQ_IMAGE_CONTAINERFILE_PLAN_H
#define ESQ_IMAGE_CONTAINERFILE_PLAN_H

#include "image/arch.h"
#include "image/containerfile/containerfile.h"

enum input_kind {
	INPUT_FILES,
	INPUT_SECRET,
	INPUT_CACHE,
	INPUT_TMPFS,
};

/* The files of a COPY or an ADD, or a mount of a RUN. */
struct build_input {
	enum input_kind kind;
	const struct build_stage *from; /* NULL for the context */
	struct strlist sources; /* tidy patterns that start with a slash, or "" for all; or URLs */
	struct strlist excluded; /* as in mux/pack/patterns.h */
	struct strlist documents; /* a name and then a content, for each */
	bool parents, unpacks_files, unpacks_urls;
	char *sha256; /* of its one URL, or NULL */

	char *target; /* where it is mounted, or NULL */
	char *id; /* a secret's or a cache's */
	char *variable; /* that gets the secret, or NULL */
	bool writable, required;
	uint64_t uid, gid, mode; /* of documents, a secret or a cache */
	char *size; /* of a tmpfs, or NULL */
};

/* A RUN, COPY, ADD or WORKDIR, with its variables filled in. */
struct build_step {
	const struct instruction *instruction;
	char *user; /* USER[:GROUP] who runs it or gets the files, or "" */
	char *path; /* absolute: the current directory, or where files go; then / ends a directory
		     */
	char *mode; /* of the files, or "" */
	struct strlist argv, env; /* RUN's */
	bool offline;
	struct build_input *inputs;
	size_t input_count;
};

/* One of the file's stages, or an image, which has no steps. The rest is as after its last step. */
struct build_stage {
	size_t index; /* in the plan */
	char *image;
	const struct build_stage *parent;
	struct build_step *steps;
	size_t count;
	struct strlist env; /* for the image's commands */
	char *user, *cwd; /* "" and / by default */
	bool has_cwd;
	struct strlist variables; /* for its steps: ARGs too */
	struct strlist shell;
	size_t from; /* which instruction begins it */
};

/* Zero is an empty one. It borrows from the Containerfile. */
struct build_plan {
	struct build_stage **stages; /* those that the last needs, each after those that it needs */
	size_t count;
	struct strlist declared; /* the names of the arguments that their ARGs take */
	struct strlist passed_over; /* their keywords that mean nothing to a VM */
};

struct plan_request {
	const struct containerfile *file;
	const struct strlist *arguments; /* NAME=VALUE for its ARGs */
	const char *target; /* a stage's name; NULL for the last */
	const struct arch *arch;

	/* Sets env, user and cwd to those of stage->image. It is asked once for each image. */
	bool (*describe)(struct build_stage *stage, void *context, struct err *err);
	void *context;
};

/* Release the plan after a failure too. */
bool build_plan_make(struct build_plan *plan, const struct plan_request *request, struct err *err);
void build_plan_release(struct build_plan *plan);
#define auto_build_plan_release build_plan_release

static inline bool source_is_url(const char *source)
{
	return *source && *source != '/';
}

bool source_is_git(const char *url);

#endif
