/* The steps of a Containerfile. They need no program of the image's. See mux/pack/pack.h. */
#ifndef ESQ_AGENT_BUILD_TASKS_H
#define ESQ_AGENT_BUILD_TASKS_H

/* build-begin, build-end: after each boot, and before the disk becomes an image. */
int build_begin_task(int argc, char **argv);
int build_end_task(int argc, char **argv);

/* build-receive DIR: unpacks an input into a new directory. */
int build_receive_task(int argc, char **argv);

/*
 * build-pack FLAGS SOURCE...: writes an input for another stage to stdout. FLAGS may have p for
 * --parents, and s if the stage is from scratch. A word that starts with ! or a space excludes.
 */
int build_pack_task(int argc, char **argv);

/*
 * build-place PATH OWNER MODE: moves input 0 to PATH, a directory if it ends with a slash. It
 * writes to stdout only if the guest must boot again before it can use the network.
 */
int build_place_task(int argc, char **argv);

/*
 * build-run USER CWD NETWORK [KIND TARGET SOURCE OPTIONS]... -- ARGV...
 *
 * bind   SOURCE is a received input, and OPTIONS is ro or rw
 * cache  SOURCE is its name, and OPTIONS is UID:GID:MODE
 * tmpfs  OPTIONS are the kernel's
 */
int build_run_task(int argc, char **argv);

#endif
