dist_man_MANS += %D%/ashlar.1 %D%/ashlar.conf.5
dist_man_MANS += %D%/mount.ashlar.8
