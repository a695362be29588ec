package_name_override: glmengine_client
literal_enums: true # So that a family is "binomial", and not a member of a class.
post_hooks: []
