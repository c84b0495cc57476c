//! The host's user database. Each call may block. What has no entry goes by its number.

use std::ffi::CString;

use nix::unistd::{Gid, Group, Uid, User, getgrouplist};

use crate::model::{GroupName, UserName};

pub fn user_name(uid: Uid) -> UserName {
    User::from_uid(uid).ok().flatten().map_or(uid.to_string(), |user| user.name).as_str().into()
}

pub fn own_name() -> UserName {
    user_name(Uid::effective())
}

pub fn group_name(gid: Gid) -> GroupName {
    Group::from_gid(gid).ok().flatten().map_or(gid.to_string(), |group| group.name).as_str().into()
}

/// The groups of `user` other than `primary`.
pub fn other_groups(user: &UserName, primary: Gid) -> Vec<GroupName> {
    let groups = CString::new(user.as_str()).ok().and_then(|it| getgrouplist(&it, primary).ok());
    groups.into_iter().flatten().filter(|gid| *gid != primary).map(group_name).collect()
}
