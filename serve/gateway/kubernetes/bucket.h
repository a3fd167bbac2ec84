/*
 * The gateways' object store. Each key has a folder of its own in it, which is a store of portable
 * checkpoints, so that keys share no part. Any thread may call; most calls block.
 */
#ifndef ESQ_SERVE_GATEWAY_KUBERNETES_BUCKET_H
#define ESQ_SERVE_GATEWAY_KUBERNETES_BUCKET_H

#include "image/portable/portable.h"
#include "util/text.h"

extern struct objects *bucket;

bool bucket_open(struct err *err);

/* A key's folder in the store, by its name or by its folder of templates. */
struct short_text bucket_folder(const char *key);
struct short_text bucket_folder_for(const char *templates);

/* Before anything is put in a folder, so that the collector finds it. */
bool bucket_use_folder(const char *folder, struct err *err);
bool bucket_list_folders(struct strlist *folders, struct err *err);

/* A label for a new export, and when such a label was made, in Unix milliseconds. */
struct short_text bucket_new_label(void);
int64_t bucket_label_time(const char *label);

/* Adds to a call for a pod what it needs to read that export, or to write it. */
bool bucket_grant(cJSON *call, const char *key, const char *label, bool writes, struct err *err);

bool bucket_has_export(const char *key, const char *label, bool *has, struct err *err);

/* Accepts an empty label. What cannot be deleted now is collected. */
void bucket_drop_export(const char *key, const char *label);

#endif
