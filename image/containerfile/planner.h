/* What the files that make a plan share. */
#ifndef ESQ_IMAGE_CONTAINERFILE_PLANNER_H
#define ESQ_IMAGE_CONTAINERFILE_PLANNER_H

#include "image/containerfile/plan.h"
#include "image/containerfile/words.h"

/* One instruction, as it is planned. */
struct planning {
	const struct instruction *instruction;
	struct scope scope;
	struct build_stage *stage;

	/* The earlier stage of that name or number, or else the image. */
	const struct build_stage *(*find_stage)(const struct planning *planning, const char *name,
						struct err *err);
	struct planner *planner;
};

/* plan_step.c */
struct build_step *plan_add_step(const struct planning *planning);
struct build_input *plan_add_input(struct build_step *step);
void build_step_release(struct build_step *step);

/* Replaces *field, and takes the value. False if that is NULL. */
bool plan_set(char **field, char *value);

/* The flag's value, or "" if it is not there. The caller frees it. */
char *plan_flag(const struct planning *planning, const char *name, struct err *err);

/* Leaves *value alone if the text is empty. */
bool plan_read_switch(const char *name, const char *text, bool *value, struct err *err);

/* The absolute path for one that may start at the stage's directory. The caller frees it. */
char *plan_path(const struct planning *planning, const char *given, struct err *err);

/* A source's pattern, which starts at the root even if it climbs. The caller frees it. */
char *plan_pattern(const char *given);

bool plan_workdir(const struct planning *planning, struct err *err);

/* plan_copy.c, for ADD too */
bool plan_copy(const struct planning *planning, struct err *err);

/* plan_run.c */
bool plan_run(const struct planning *planning, struct err *err);

#endif
