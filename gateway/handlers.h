/* handlers.h - one function for each WebHDFS operation, named after its file. See request.h. */
#pragma once

#include "gateway/request.h"

int attributes_check_access(Request *request);
int attributes_set_owner(Request *request);
int attributes_set_permission(Request *request);
int attributes_set_replication(Request *request);
int attributes_set_times(Request *request);
int attributes_truncate(Request *request);

int checksum_get(Request *request);

int defaults_home(Request *request);
int defaults_server(Request *request);
int defaults_space(Request *request);
int defaults_trash(Request *request);

int download_open(Request *request);

int listing_batch(Request *request);
int listing_status(Request *request);
int listing_whole(Request *request);

int locations_get(Request *request);
int locations_get_located_blocks(Request *request);

int names_mkdirs(Request *request);
int names_rename(Request *request);

int tree_delete(Request *request);
int tree_summarize(Request *request);

int upload_append(Request *request);
int upload_concat(Request *request);
int upload_create(Request *request);
