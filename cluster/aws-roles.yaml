# The roles of the machines in aws.yaml. The one that Ray would make can't hand a role to a worker.
#   aws cloudformation deploy --stack-name protox --template-file cluster/aws-roles.yaml \
#     --capabilities CAPABILITY_NAMED_IAM --parameter-overrides Bucket=your-bucket
AWSTemplateFormatVersion: "2010-09-09"

Parameters:
  Bucket:
    Type: String
    Description: The bucket of PROTOX_STORAGE.

Resources:
  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: ec2.amazonaws.com}}

  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: ec2.amazonaws.com}}
      # As Ray's own role has it.
      ManagedPolicyArns: ["arn:aws:iam::aws:policy/AmazonEC2FullAccess"]

  StartingWorkers:
    Type: AWS::IAM::Policy
    Properties:
      PolicyName: start-workers
      Roles: [{Ref: HeadRole}]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: iam:PassRole
            Resource: {Fn::GetAtt: [WorkerRole, Arn]}
          # To look up the machine image.
          - Effect: Allow
            Action: ssm:GetParameters
            Resource: arn:aws:ssm:*::parameter/aws/service/deeplearning/*

  EveryMachine:
    Type: AWS::IAM::Policy
    Properties:
      PolicyName: storage-and-registry
      Roles: [{Ref: HeadRole}, {Ref: WorkerRole}]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: s3:ListBucket
            Resource: {Fn::Sub: "arn:aws:s3:::${Bucket}"}
          - Effect: Allow
            Action: ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]
            Resource: {Fn::Sub: "arn:aws:s3:::${Bucket}/*"}
          - Effect: Allow
            Action:
              - ecr:GetAuthorizationToken
              - ecr:BatchCheckLayerAvailability
              - ecr:BatchGetImage
              - ecr:GetDownloadUrlForLayer
            Resource: "*"

  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: protox-head, Roles: [{Ref: HeadRole}]}

  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: protox-worker, Roles: [{Ref: WorkerRole}]}
